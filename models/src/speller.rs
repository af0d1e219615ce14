//! Turns tokens into text. It needs a tenth of a tokenizer's memory, which counts beside a small model.

use anyhow::Result;
use tokenizers::{Decoder, DecoderWrapper, Tokenizer};

pub struct Speller {
    /// The text of every token, which is empty for a special one, and where each starts and ends.
    texts: String,
    bounds: Vec<usize>,
    decoder: Option<DecoderWrapper>,
}

/// How far a growing list of tokens has been spelled.
#[derive(Default)]
pub struct Progress {
    /// The tokens of the last piece. A token's text can depend on those before it.
    piece: std::ops::Range<usize>,
    /// The bytes of all pieces.
    pub len: usize,
}

impl Speller {
    pub fn new(tokenizer: &Tokenizer, vocabulary: usize) -> Self {
        let (mut texts, mut bounds) = (String::new(), vec![0]);
        for id in (0..).take(vocabulary) {
            let text = tokenizer.id_to_token(id);
            texts.extend(text.filter(|it| !tokenizer.get_added_vocabulary().is_special_token(it)));
            bounds.push(texts.len());
        }
        Self {
            texts,
            bounds,
            decoder: tokenizer.get_decoder().cloned(),
        }
    }

    /// The ids must be in the vocabulary.
    pub fn text(&self, ids: &[u32]) -> Result<String> {
        let texts = ids
            .iter()
            .map(|&id| &self.texts[self.bounds[id as usize]..self.bounds[id as usize + 1]]);
        let texts = Vec::from_iter(texts.filter(|it| !it.is_empty()).map(String::from));
        match &self.decoder {
            _ if texts.is_empty() => Ok(String::new()),
            Some(decoder) => decoder.decode(texts).map_err(anyhow::Error::from_boxed),
            None => Ok(texts.join(" ")),
        }
    }

    /// Whether the decoder drops a space between two tokens when the second starts a text.
    pub fn loses_space(&self, before: u32, first: u32) -> Result<bool> {
        let apart = format!("{} {}", self.text(&[before])?, self.text(&[first])?);
        Ok(self.decoder.is_some() && self.text(&[before, first])? == apart)
    }

    /// The text that is new since the last call. A character can span tokens, so there may be none yet.
    pub fn next_piece(&self, ids: &[u32], progress: &mut Progress) -> Result<String> {
        let (old, new) = (
            self.text(&ids[progress.piece.clone()])?,
            self.text(&ids[progress.piece.start..])?,
        );
        let piece = new
            .strip_prefix(&old)
            .filter(|it| !it.ends_with(char::REPLACEMENT_CHARACTER))
            .unwrap_or_default();
        if !piece.is_empty() {
            *progress = Progress {
                piece: progress.piece.end..ids.len(),
                len: progress.len + piece.len(),
            };
        }
        Ok(piece.into())
    }
}
