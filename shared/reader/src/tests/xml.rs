//! XML.

use super::files::{utf16le, windows_1252};
use super::infer::{draft, load};
use super::{STOCK, read, refusal, with_column};

fn at(element: &str) -> String {
    format!("source: {{rows: '{element}'}}\n{STOCK}")
}

#[test]
fn children_and_attributes_are_the_fields_of_a_row() {
    for text in [
        "<stock><part><id>1</id><item>a</item></part><part><id>2</id><item/></part></stock>",
        "<?xml version='1.0'?>\n<!-- x -->\n<table>\n <row id='1' item='a'/>\n <row id='2' item=''/>\n</table>\n",
        r#"<s:a xmlns:s="u" xmlns:xsi="v"><s:head><id>9</id></s:head><s:b><s:c id="1"><s:item>a</s:item></s:c><s:c id="2"><s:item xsi:nil="true"/></s:c></s:b></s:a>"#,
        r#"<t><row><field name="id">1</field><field name="item">a</field></row><row><field name="id">2</field></row></t>"#,
        "<part id='1' item='a'/>\n<part id='2'/>\n",
    ] {
        let loaded = read(STOCK, text).is(&["1|a|~", "2|~|~"], &[]);
        assert_eq!((&*loaded.detected.format, loaded.detected.absent), ("xml", vec!["qty".into()]));
        assert_eq!(load(text).1.rows, ["1|a", "2|~"], "{text}");
    }
}

#[test]
fn one_row_is_found_as_many_are_and_none_is_no_row() {
    for text in ["<stock><part><id>1</id><item>a</item></part></stock>", "<part id='1' item='a'/>"]
    {
        read(STOCK, text).is(&["1|a|~"], &[]);
        assert_eq!(load(text).1.rows, ["1|a"]);
    }
    let one = "<orders><order><no>1</no><line sku='a'/><line sku='b'/></order></orders>";
    assert_eq!(load(one).0, "no int64, line array<struct<sku: string>>");
    for dataset in [STOCK.to_owned(), at("part")] {
        read(&dataset, "<stock>\n</stock>").is(&[], &[]);
    }
    read(&at("parts/part"), "<a><day>1</day><parts/></a>").is(&[], &[]);
    assert_eq!(refusal(&at("part"), "<a><r id='1'/></a>").code, "no_rows");
    assert_eq!(refusal(STOCK, "<a><r no='1'/></a>").code, "no_header");
}

#[test]
fn two_elements_that_both_fit_wait_for_a_choice() {
    let text = "<a><eu><p id='1'/><p id='2'/></eu><us><p id='3'/></us></a>";
    let refused = refusal(STOCK, text);
    assert!(refused.code == "ambiguous_rows" && refused.message.contains("`a/us/p`"), "{refused}");
    assert!(draft(&[text.as_bytes()]).unwrap_err().to_string().contains("`a/us/p`"));
    read(&at("p"), text).is(&["1|~|~", "2|~|~", "3|~|~"], &[]);
    read(&at("us/p"), text).is(&["3|~|~"], &[]);
}

#[test]
fn text_is_kept_as_it_was_meant() {
    let of = |content: &str| {
        let text = format!("<a><r><id>1</id><v>{content}</v></r></a>");
        read(&with_column("type: string"), text).rows.remove(0)
    };
    assert_eq!(of(" a &amp; b&#233;&#x21; "), "1| a & bé! ");
    assert_eq!(of("<![CDATA[<b>&amp;]]>x<!-- no -->\r\ny"), "1|<b>&amp;x\ny");
    assert_eq!(of("AT&T"), "1|AT&T");
    assert_eq!(of("see <b>this</b> now"), "1|see <b>this</b> now");
    assert_eq!(of("\n <t>a</t>\n <t k='1'>b</t>\n"), r##"1|{"t":["a",{"k":"1","#text":"b"}]}"##);
}

#[test]
fn a_path_reaches_attributes_and_elements_that_come_once_or_often() {
    let dataset = "columns: [{name: price, type: int32}, {name: unit, type: string, path: price.unit}, \
                   {name: sku, type: string, path: 'lines.line[0].sku'}]";
    let text = "<a><r><price unit='EUR'>5</price><lines><line><sku n='1'>x</sku></line></lines></r>\
                <r><price unit='USD'/><lines><line sku='y'/><line sku='z'/></lines></r></a>";
    let loaded = read(dataset, text).is(&["5|EUR|x", "~|USD|y"], &[]);
    assert_eq!(loaded.rescued, [r#"{"lines.line.0.sku.n":"1"}"#, r#"{"lines.line.1.sku":"z"}"#]);
    assert_eq!(load(text).0, "price int64, price_unit string, lines json");
}

#[test]
fn the_declared_encoding_is_followed() {
    let text =
        |name| format!("<?xml version=\"1.0\" encoding=\"{name}\"?><a><r id='1' item='Łódź'/></a>");
    let polish = encoding_rs::ISO_8859_2.encode(&text("ISO-8859-2")).0.into_owned();
    for bytes in [polish, utf16le(&format!("\u{feff}{}", text("utf-16"))), text("utf-16").into()] {
        read(STOCK, bytes).is(&["1|Łódź|~"], &[]);
    }
    let wrong = "<?xml version='1.0' encoding='UTF-8'?><a><r id='1' item='é'/>\n<r id='2'/></a>";
    read(STOCK, windows_1252(wrong)).is(&["2|~|~"], &["1 encoding"]);
}

#[test]
fn an_entity_is_never_expanded_and_costs_its_row() {
    let text = "<!DOCTYPE a [<!ENTITY x SYSTEM 'other.txt'><!ENTITY y 'why'>]>\n<a>\n\
                <r id='1'><item>&x;</item></r>\n<r id='2' item='&y;'/>\n<r id='3'/></a>";
    let loaded = read(STOCK, text).is(&["3|~|~"], &["3 broken_xml", "4 broken_xml"]);
    assert_eq!(loaded.rejects[0].original.text, "<r id='1'><item>&x;</item></r>");
}

#[test]
fn a_document_cut_anywhere_is_refused() {
    let whole = "<?xml version='1.0'?><a><r id='1'/><r><id>2</id></r></a>";
    for length in whole.find("<a>").unwrap() + 1..whole.len() {
        for dataset in [STOCK.to_owned(), at("r")] {
            assert_eq!(refusal(&dataset, &whole[..length]).code, "damaged", "{}", &whole[..length]);
        }
    }
    assert_eq!(refusal(STOCK, "<a><r><id>1</r></a>").code, "damaged");
}

#[test]
fn a_row_past_a_limit_costs_itself() {
    let text = |inner: String| format!("<a><r id='1'>{inner}</r><r id='2'/></a>");
    let limited = |limit| format!("limits: {{{limit}}}\n{STOCK}");
    let nested = format!("{}{}", "<x>".repeat(5000), "</x>".repeat(5000));
    for (limit, inner, fault) in [
        ("record_size: 1KiB", "<x>é</x>".repeat(900), "1 record_size"),
        ("record_size: 1KiB", format!("<x>{}</x>", "é".repeat(9000)), "1 record_size"),
        ("json_depth: 100000", nested, "1 too_deep"),
        ("columns: 3", "<b/><c/><d/>".to_owned(), "1 columns"),
    ] {
        read(&limited(limit), text(inner)).is(&["2|~|~"], &[fault]);
    }
}
