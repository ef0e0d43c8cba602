//! PEM as people save it, and in the one form that every TLS library reads alike.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

const LINE: usize = 64;

/// One block of PEM.
pub(crate) struct Block {
    pub label: String,
    pub der: Vec<u8>,
}

impl Block {
    pub fn is_key(&self) -> bool {
        self.label.ends_with("PRIVATE KEY")
    }
}

/// Finds the blocks in `text`, however it is indented or wrapped. The error quotes nothing, since it may be a key.
pub(crate) fn read(text: &str) -> Result<Vec<Block>, &'static str> {
    let block = |rest: &str| {
        let (label, rest) = rest.split_once("-----").ok_or("a BEGIN line is cut short")?;
        let (body, _) = rest.split_once(&format!("-----END {label}-----")).ok_or("a block has no END line")?;
        if label.starts_with("ENCRYPTED") || body.contains("ENCRYPTED") {
            return Err("a block is encrypted; remove its passphrase with `openssl pkey`");
        }
        let der = STANDARD.decode(body.split_whitespace().collect::<String>()).map_err(|_| "a block is not base64")?;
        Ok(Block { label: label.to_owned(), der })
    };
    let blocks = text.split("-----BEGIN ").skip(1).map(block).collect::<Result<Vec<_>, _>>()?;
    // Losing the first block unnoticed would make an issuer pass for the leaf.
    if text.matches("-----END ").count() == blocks.len() { Ok(blocks) } else { Err("a block has no BEGIN line") }
}

pub(crate) fn write<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> String {
    let mut text = String::new();
    for Block { label, der } in blocks {
        let body = STANDARD.encode(der);
        text.extend(["-----BEGIN ", label, "-----\n"]);
        text.extend((0..body.len()).step_by(LINE).flat_map(|at| [&body[at..body.len().min(at + LINE)], "\n"]));
        text.extend(["-----END ", label, "-----\n"]);
    }
    text
}
