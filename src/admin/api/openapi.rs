//! `/openapi.json`: what each handler declares, and what is true of them all.

use std::sync::LazyLock;

use axum::Json;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};

use super::clients::{agents, services};
use super::{people, records};
use crate::wire::ErrorBody;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "mandated admin API",
        description = "An administrator can withdraw and settle, and never consent."
    ),
    components(schemas(ErrorBody)),
    security(("token" = [])),
)]
struct Api;

const ERRORS: [(&str, &str); 8] = [
    (
        "400",
        "The request is not valid. The description names the cause.",
    ),
    ("401", "The token is missing or admits nobody."),
    ("404", "Something that the request names does not exist."),
    ("408", "The body took too long to arrive."),
    ("409", "The request does not fit how things stand."),
    ("413", "The body is too large."),
    (
        "429",
        "Too many requests from this address had a wrong token.",
    ),
    ("503", "The database is unavailable."),
];

pub async fn document() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(build);
    Json(&DOCUMENT)
}

fn build() -> Value {
    let mut api = Api::openapi()
        .merge_from(people::Api::openapi())
        .merge_from(agents::Api::openapi())
        .merge_from(services::Api::openapi())
        .merge_from(records::Api::openapi());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components
        .get_or_insert_default()
        .add_security_scheme("token", bearer);

    let mut document = json!(api);
    let paths = document["paths"].as_object_mut().into_iter().flatten();
    for (path, item) in paths {
        for operation in item
            .as_object_mut()
            .into_iter()
            .flat_map(|item| item.values_mut())
        {
            complete(path, operation);
        }
    }
    document
}

fn complete(path: &str, operation: &mut Value) {
    let mut segments = path.split('/').skip(1);
    let collection = segments.next().unwrap_or_default();
    let handler = operation["operationId"].as_str().unwrap_or_default();
    operation["operationId"] = format!("{collection}_{handler}").into();
    operation["tags"] = json!([collection]);
    if let Some(variable) = segments.next() {
        let (description, schema) = match collection {
            "people" => (
                "A user name or an id.",
                json!({"type": "string", "minLength": 1}),
            ),
            "grants" | "attempts" => ("Its id.", json!({"type": "string", "format": "uuid"})),
            _ => ("Its id.", json!({"type": "string", "minLength": 1})),
        };
        operation["parameters"] = json!([{
            "name": variable.trim_matches(['{', '}']),
            "in": "path",
            "required": true,
            "description": description,
            "schema": schema,
        }]);
    }
    let responses = operation["responses"].as_object_mut().into_iter().flatten();
    for (_, response) in responses.filter(|(status, _)| status.starts_with('2')) {
        response["description"] = "Done.".into();
    }
    for (status, description) in ERRORS {
        operation["responses"][status] = json!({
            "description": description,
            "content": {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorBody"}}},
        });
    }
}
