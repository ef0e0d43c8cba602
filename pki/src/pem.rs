//! Reads PEM as people save it, and writes it in the one form that every TLS library reads alike.

pub(crate) use pem::Pem;
use pem::{EncodeConfig, LineEnding, PemError};

const ENCRYPTED: &str = "a block is encrypted; remove its passphrase with `openssl pkey`";

pub(crate) fn is_key(block: &Pem) -> bool {
    block.tag().ends_with("PRIVATE KEY")
}

/// Finds the blocks in `text`, however it is indented or wrapped. The error quotes nothing, since it may be a key.
pub(crate) fn read(text: &str) -> Result<Vec<Pem>, &'static str> {
    // The parser skips a damaged block. Losing the first one unnoticed would make an issuer pass for the leaf.
    let [begins, ends] = ["-----BEGIN ", "-----END "].map(|marker| text.matches(marker).count());
    // Line breaks are removed because the parser takes all that precedes an empty line for headers.
    match pem::parse_many(text.replace('\n', "\t")) {
        _ if begins > ends => Err("a block has no END line"),
        _ if begins < ends => Err("a block has no BEGIN line"),
        Ok(blocks) if blocks.iter().any(|block| block.tag().starts_with("ENCRYPTED")) => Err(ENCRYPTED),
        Ok(blocks) if blocks.len() == begins => Ok(blocks),
        Err(PemError::InvalidData(_)) if text.contains("Proc-Type:") => Err(ENCRYPTED),
        Err(PemError::InvalidData(_)) => Err("a block is not base64"),
        Ok(_) | Err(_) => Err("the BEGIN and END lines of a block are cut short, or do not match"),
    }
}

/// Writes lines of 64 characters, with nothing between the blocks. The digests of Secrets depend on this exact text.
pub(crate) fn write<'a>(blocks: impl IntoIterator<Item = &'a Pem>) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    blocks.into_iter().map(|block| pem::encode_config(block, config)).collect()
}
