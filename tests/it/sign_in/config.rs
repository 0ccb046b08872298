//! Mistakes in the `[sign_in]` table.

use mandated::config::Config;

#[test]
fn each_mistake_is_named_with_its_fix() {
    let provider = |issuer: &str, more: &str| {
        format!("[sign_in.upstream]\nissuer = '{issuer}'\nclient_id = 'c'\n{more}")
    };
    let with = |more| provider("https://id.example", more);
    for (table, key, fix) in [
        (
            "passwords = false".into(),
            "passwords",
            "nobody could sign in",
        ),
        ("fresh_seconds = 5".into(), "fresh_seconds", "60 to 3600"),
        (
            "fresh_above = { EURO = '5' }".into(),
            "fresh_above.EURO",
            "ISO 4217",
        ),
        (
            "fresh_above = { EUR = '1.050' }".into(),
            "fresh_above.EUR",
            "Do you mean",
        ),
        (
            "fresh_above = { EUR = 1.5 }".into(),
            "fresh_above.EUR",
            "in quotes",
        ),
        (
            "fresh_above = { EUR = 'USD 5' }".into(),
            "fresh_above.EUR",
            "other currency",
        ),
        (with(""), "upstream.delegate_groups", "or write \"any\""),
        (
            with("delegate_groups = 'staff'"),
            "upstream.delegate_groups",
            "list the groups",
        ),
        (
            with("delegate_groups = [' ']"),
            "upstream.delegate_groups",
            "empty",
        ),
        (
            with("delegate_groups = []\nsecret = ''"),
            "upstream.secret",
            "empty",
        ),
        (
            provider("http://id.example", ""),
            "upstream.issuer",
            "use https",
        ),
        (
            provider("https://id.example/.well-known/x", ""),
            "upstream.issuer",
            "issuer alone",
        ),
    ] {
        let text = format!("issuer = 'https://as.example'\n[sign_in]\n{table}");
        let mistake = Config::parse(&text, ".".as_ref()).err().unwrap();
        assert_eq!(mistake.key, format!("sign_in.{key}"));
        assert!(mistake.fix.contains(fix), "{mistake}");
    }
}
