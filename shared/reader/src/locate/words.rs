//! What those who wrap rows in a document call its parts. These only settle what is else in doubt.

fn folded(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

fn is_among(key: &str, words: &str) -> bool {
    let key = folded(key);
    words.split(' ').any(|word| word == key)
}

/// Whether this is a usual name for the rows. `items` is not, as an order has them too.
pub(crate) fn holds_rows(key: &str) -> bool {
    is_among(key, "data records record results result rows row value features hits entries entry")
}

/// Whether this names a list that comes with the rows, or in their place.
pub(super) fn is_aside(key: &str) -> bool {
    is_among(key, "errors error warnings details links link included meta metadata")
}

/// Whether this is what an API says about a page of rows.
pub(crate) fn is_paging(key: &str) -> bool {
    let words = "status success ok code message count total size limit offset start prev previous \
                 hasmore links meta metadata errors warnings kind object url etag version took \
                 scannedcount lastevaluatedkey consumedcapacity";
    let parts = ["page", "paging", "pagination", "next", "cursor", "token", "request", "odata"];
    let ends = ["count", "results", "records", "items", "size", "rows"];
    let folded = folded(key);
    is_among(key, words)
        || parts.iter().any(|part| folded.contains(part))
        || folded.starts_with("total") && ends.iter().any(|end| folded.ends_with(end))
}

/// Whether this key identifies the object that has it.
pub(super) fn is_identifier(key: &str) -> bool {
    let key_ends = |end: &&str| key.ends_with(*end);
    let is_of_sending =
        is_among(key, "exportid batchid jobid runid fileid reportid queryid traceid correlationid");
    !is_of_sending
        && (folded(key) == "id" || ["_id", "Id", "ID"].iter().any(key_ends))
        && !is_paging(key)
}
