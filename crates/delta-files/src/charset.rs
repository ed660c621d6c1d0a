//! Looks up text encodings by their WHATWG, Java or Python names, and converts text to UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use bytes::{Buf, Bytes};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use oem_cp::code_table::DECODING_TABLE_CP_MAP;

use crate::reader::{BUFFER_BYTES, Input};

/// The byte that replaces malformed input. It is never valid UTF-8, so the later UTF-8 check, which
/// knows the line number, reports the error.
const MALFORMED: u8 = 0xff;

/// Maps encoding names, without their punctuation, to WHATWG labels.
const ALIASES: [(&str, &str); 17] = [
    ("cp874", "windows-874"),
    ("cp932", "shift_jis"),
    ("cp936", "gbk"),
    ("cp949", "euc-kr"),
    ("cp950", "big5"),
    ("eucjp", "euc-jp"),
    ("euckr", "euc-kr"),
    ("maccyrillic", "x-mac-cyrillic"),
    ("macroman", "macintosh"),
    ("ms874", "windows-874"),
    ("ms936", "gbk"),
    ("ms949", "euc-kr"),
    ("ms950", "big5"),
    ("utf16", "utf-16"),
    ("utf16be", "utf-16be"),
    ("utf16le", "utf-16le"),
    ("utf8sig", "utf-8"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charset {
    /// An encoding of the WHATWG Encoding Standard.
    Web(&'static Encoding),
    /// A DOS code page, by number.
    Dos(u16),
}

impl Default for Charset {
    fn default() -> Self {
        Self::Web(UTF_8)
    }
}

impl Charset {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let bare = name.trim_start_matches("x-").replace(['-', '_', ' '], "");
        let alias = ALIASES.iter().find(|(alias, _)| *alias == bare).map(|(_, label)| *label);
        let dashed = name.replace('_', "-");
        let mut labels = alias.into_iter().chain([&*name, &*dashed, &*bare]);
        let web = labels.find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        web.map(Self::Web).or_else(|| {
            let page = bare.strip_prefix("cp").or(bare.strip_prefix("ibm"))?.parse().ok()?;
            DECODING_TABLE_CP_MAP.contains_key(&page).then_some(Self::Dos(page))
        })
    }

    pub(crate) fn name(self) -> String {
        match self {
            Self::Web(encoding) => encoding.name().to_owned(),
            Self::Dos(page) => format!("cp{page}"),
        }
    }

    pub(crate) fn is_utf8(self) -> bool {
        self == Self::default()
    }

    /// Converts `input` from this encoding to UTF-8. Malformed input becomes invalid UTF-8.
    pub(crate) fn convert(self, input: Input) -> Input {
        let conversion = match self {
            _ if self.is_utf8() => return input,
            Self::Web(encoding) => Conversion::Web(encoding.new_decoder_without_bom_handling()),
            Self::Dos(page) => Conversion::Dos(page),
        };
        let bytes = BufReader::with_capacity(BUFFER_BYTES, input);
        Box::new(Converted { bytes, conversion: Some(conversion), ready: Bytes::new() })
    }
}

enum Conversion {
    Web(Decoder),
    Dos(u16),
}

impl Conversion {
    /// Decodes the start of `bytes`. Returns the text, the number of bytes consumed, and whether
    /// decoding stopped at a malformed sequence.
    fn step(&mut self, bytes: &[u8]) -> (String, usize, bool) {
        match self {
            Self::Web(decoder) => {
                let mut text = String::with_capacity(BUFFER_BYTES);
                let (outcome, used) = decoder.decode_to_string_without_replacement(
                    bytes,
                    &mut text,
                    bytes.is_empty(),
                );
                (text, used, matches!(outcome, DecoderResult::Malformed(..)))
            }
            Self::Dos(page) => {
                let table = DECODING_TABLE_CP_MAP.get(page);
                let text: String =
                    bytes.iter().map_while(|byte| table?.decode_char_checked(*byte)).collect();
                let valid = text.chars().count();
                (text, bytes.len().min(valid + 1), valid < bytes.len())
            }
        }
    }
}

/// A reader that converts its input to UTF-8.
struct Converted {
    bytes: BufReader<Input>,
    /// The decoder, or `None` once the input has ended.
    conversion: Option<Conversion>,
    ready: Bytes,
}

impl Read for Converted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.is_empty()
            && let Some(conversion) = &mut self.conversion
        {
            let bytes = self.bytes.fill_buf()?;
            let (text, used, is_malformed) = conversion.step(bytes);
            if bytes.is_empty() {
                self.conversion = None;
            }
            self.bytes.consume(used);
            let mut text = text.into_bytes();
            text.extend(is_malformed.then_some(MALFORMED));
            self.ready = text.into();
        }
        (&mut self.ready).reader().read(buffer)
    }
}
