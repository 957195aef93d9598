//! JSON, Base64, Base32 and checksums.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::Digest;

use crate::Param::{Any, Str};
use crate::{Args, Error, Function, JsonStyle, Renderer, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("toJson", &[Any], |r, args| to_json_or_empty(r, args, JsonStyle::Compact)),
    Function::new("toPrettyJson", &[Any], |r, args| to_json_or_empty(r, args, JsonStyle::Pretty)),
    Function::new("toRawJson", &[Any], |r, args| to_json(r, args, JsonStyle::Raw)),
    Function::new("mustToJson", &[Any], |r, args| to_json(r, args, JsonStyle::Compact)),
    Function::new("mustToPrettyJson", &[Any], |r, args| to_json(r, args, JsonStyle::Pretty)),
    Function::new("mustToRawJson", &[Any], |r, args| to_json(r, args, JsonStyle::Raw)),
    Function::new("fromJson", &[Str], |r, args| {
        r.admit_document(args.str(0))?;
        Ok(Value::parse_json(args.str(0)).unwrap_or_default())
    }),
    Function::new("mustFromJson", &[Str], |r, args| {
        r.admit_document(args.str(0))?;
        Value::parse_json(args.str(0))
    }),
    Function::new("b64enc", &[Str], |_, args| Ok(STANDARD.encode(args.str(0)).into())),
    Function::new("b32enc", &[Str], |_, args| Ok(data_encoding::BASE32.encode(args.str(0)).into())),
    // Sprig's decoders give the error's text as their result.
    Function::new("b64dec", &[Str], |_, args| {
        Ok(BASE64.decode(args.str(0)).map_or_else(|e| e.to_string().into(), Value::from))
    }),
    Function::new("b32dec", &[Str], |_, args| {
        Ok(BASE32.decode(args.str(0)).map_or_else(|e| e.to_string().into(), Value::from))
    }),
    Function::new("sha1sum", &[Str], |_, args| Ok(hex::encode(sha1::Sha1::digest(args.str(0))).into())),
    Function::new("sha256sum", &[Str], |_, args| Ok(hex::encode(sha2::Sha256::digest(args.str(0))).into())),
    Function::new("sha512sum", &[Str], |_, args| Ok(hex::encode(sha2::Sha512::digest(args.str(0))).into())),
    Function::new("adler32sum", &[Str], |_, args| Ok(adler2::adler32_slice(args.str(0)).to_string().into())),
];

fn to_json(renderer: &mut Renderer<'_>, args: Args<'_>, style: JsonStyle) -> Result<Value> {
    renderer.admit_printing(&args)?;
    args[0].to_json(style).map(Value::from)
}

fn to_json_or_empty(renderer: &mut Renderer<'_>, args: Args<'_>, style: JsonStyle) -> Result<Value> {
    renderer.admit_printing(&args)?;
    Ok(args[0].to_json(style).unwrap_or_default().into())
}

/// A decoder that accepts what Go's does and names the same byte when it does not, since templates see that text.
pub(super) struct Decoder {
    name: &'static str,
    bits: usize,
    /// The symbols in a padded group.
    group: usize,
    symbol: fn(u8) -> Option<u8>,
}

pub(super) const BASE64: Decoder = Decoder {
    name: "base64",
    bits: 6,
    group: 4,
    symbol: |byte| match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' => Some(62),
        b'/' => Some(63),
        _ => None,
    },
};

const BASE32: Decoder = Decoder {
    name: "base32",
    bits: 5,
    group: 8,
    symbol: |byte| match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'2'..=b'7' => Some(byte - b'2' + 26),
        _ => None,
    },
};

impl Decoder {
    pub(super) fn decode(&self, text: &[u8]) -> Result<Vec<u8>> {
        let illegal = |at: usize| Error::new(format!("illegal {} data at input byte {at}", self.name));
        let mut input = text.iter().copied().enumerate().filter(|(_, byte)| !matches!(byte, b'\r' | b'\n')).peekable();
        let (mut out, mut pending, mut symbols) = (Vec::new(), 0u32, 0);
        while let Some(symbol) = input.peek().and_then(|&(_, byte)| (self.symbol)(byte)) {
            input.next();
            pending = pending << self.bits | u32::from(symbol);
            symbols += 1;
            let spare = symbols * self.bits % 8;
            if spare < self.bits {
                out.push((pending >> spare) as u8);
            }
        }
        let partial = symbols % self.group;
        match input.next() {
            None if partial == 0 => Ok(out),
            None => Err(illegal(text.len() - partial)),
            Some((_, b'=')) if partial > 1 && partial * self.bits % 8 < self.bits => {
                for _ in partial + 1..self.group {
                    match input.next() {
                        Some((_, b'=')) => {}
                        other => return Err(illegal(other.map_or(text.len(), |(at, _)| at - 1))),
                    }
                }
                input.next().map_or(Ok(out), |(at, _)| Err(illegal(at)))
            }
            Some((at, _)) => Err(illegal(at)),
        }
    }
}
