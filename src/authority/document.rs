//! A JSON document that is sent while it is being written, plain or as a signed JWT.
//!
//! A status or a receipt can run to hundreds of megabytes. Its writer waits for its reader, so only
//! a few pieces of it are ever in memory.

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, Result};
use crate::jose::{self, Parts};

/// A multiple of three, so that pieces can be put in base64 one by one.
const PIECE: usize = 48 << 10;

pub struct Document {
    pub is_signed: bool,
    first: Vec<u8>,
    /// `None` if the first piece is all of it.
    rest: Option<Rest>,
}

struct Rest {
    pieces: mpsc::Receiver<Result<Piece>>,
    _writing: AbortOnDropHandle<()>,
}

struct Piece {
    bytes: Vec<u8>,
    is_last: bool,
}

impl Document {
    /// Starts `write`, and waits for the first piece, so that an early failure gets a proper answer.
    pub(super) async fn start<F>(
        signer: Option<Parts>,
        write: impl FnOnce(Writer) -> F,
    ) -> Result<Self>
    where
        F: Future<Output = Result<Writer>> + Send + 'static,
    {
        let (sender, pieces) = mpsc::channel(1);
        let (is_signed, head) = (
            signer.is_some(),
            signer.as_ref().map(Parts::head).unwrap_or_default(),
        );
        let writing = write(Writer {
            json: Vec::with_capacity(4096),
            needs_comma: false,
            head,
            signer,
            pieces: sender.clone(),
        });
        let writing = tokio::spawn(async move {
            let last = writing.await.and_then(Writer::finish);
            drop(sender.send(last).await);
        });
        let mut rest = Rest {
            pieces,
            _writing: AbortOnDropHandle::new(writing),
        };
        let Piece {
            bytes: first,
            is_last,
        } = rest.next().await?;
        Ok(Self {
            is_signed,
            first,
            rest: (!is_last).then_some(rest),
        })
    }

    /// All of it, if it is short.
    pub fn into_whole(self) -> Result<Vec<u8>, Self> {
        match self.rest {
            None => Ok(self.first),
            Some(_) => Err(self),
        }
    }

    /// All of it in memory, for a command.
    pub async fn collect(self) -> Result<Vec<u8>> {
        self.into_stream().try_concat().await
    }

    /// It ends with an error unless the document is complete.
    pub fn into_stream(self) -> impl Stream<Item = Result<Vec<u8>>> + Send {
        let rest = stream::try_unfold(self.rest, async |rest| {
            let Some(mut rest) = rest else {
                return Ok(None);
            };
            let Piece { bytes, is_last } = rest.next().await?;
            Ok(Some((bytes, (!is_last).then_some(rest))))
        });
        stream::iter([Ok(self.first)]).chain(rest)
    }
}

impl Rest {
    async fn next(&mut self) -> Result<Piece> {
        self.pieces
            .recv()
            .await
            .unwrap_or_else(|| Err(Error::internal("a document was cut short")))
    }
}

/// Writes JSON token by token. Values come from serde.
pub(super) struct Writer {
    json: Vec<u8>,
    needs_comma: bool,
    /// A JWT's header, until the first piece has taken it.
    head: String,
    signer: Option<Parts>,
    pieces: mpsc::Sender<Result<Piece>>,
}

impl Writer {
    /// Opens an object with `{`, or a list with `[`.
    pub fn open(&mut self, bracket: u8) -> &mut Self {
        self.separate();
        self.json.push(bracket);
        self
    }

    pub fn close(&mut self, bracket: u8) -> &mut Self {
        self.json.push(bracket);
        self.needs_comma = true;
        self
    }

    pub fn key(&mut self, name: &str) -> &mut Self {
        self.value(name).json.push(b':');
        self.needs_comma = false;
        self
    }

    pub fn value(&mut self, value: impl Serialize) -> &mut Self {
        self.separate();
        serde_json::to_writer(&mut self.json, &value).expect("documents are plain data");
        self.needs_comma = true;
        self
    }

    pub fn member(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        self.key(name).value(value)
    }

    /// Sends what has gathered, if that is a piece's worth, and waits for the reader to have room.
    pub async fn pause(&mut self) {
        if self.json.len() >= PIECE {
            let unsent = self.json.split_off(self.json.len() / 3 * 3);
            let bytes = self.take_piece(unsent);
            // If the reader has gone, this task is about to be ended.
            drop(
                self.pieces
                    .send(Ok(Piece {
                        bytes,
                        is_last: false,
                    }))
                    .await,
            );
        }
    }

    fn finish(mut self) -> Result<Piece> {
        let mut bytes = self.take_piece(Vec::new());
        if let Some(signer) = self.signer {
            bytes.extend(signer.finish().map_err(Error::internal)?.bytes());
        }
        Ok(Piece {
            bytes,
            is_last: true,
        })
    }

    fn take_piece(&mut self, unsent: Vec<u8>) -> Vec<u8> {
        let json = std::mem::replace(&mut self.json, unsent);
        let Some(signer) = &mut self.signer else {
            return json;
        };
        let encoded = jose::encode(json);
        signer.update(encoded.as_bytes());
        (std::mem::take(&mut self.head) + &encoded).into_bytes()
    }

    fn separate(&mut self) {
        if std::mem::take(&mut self.needs_comma) {
            self.json.push(b',');
        }
    }
}
