//! Password hashes, and passwords derived by the Master Password algorithm.

use aws_lc_rs::hmac;

use crate::{Args, Error, Renderer, Result, Value};

const BCRYPT_COST: u32 = 10;
const BCRYPT_MAX_LENGTH: usize = 72;
const HASH_STEPS: usize = 250_000;

/// Like Sprig, this and the other functions here give a complaint as their result.
pub(super) fn bcrypt(renderer: &mut Renderer<'_>, password: &[u8]) -> Result<String> {
    if password.len() > BCRYPT_MAX_LENGTH {
        return Ok("failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".to_owned());
    }
    renderer.charge(HASH_STEPS)?;
    Ok(bcrypt::hash_with_result(password, BCRYPT_COST).map_err(Error::new)?.format_for_version(bcrypt::Version::TwoA))
}

pub(super) fn htpasswd(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let user = args.text(0);
    if user.contains(':') {
        return Ok(format!("invalid username: {user}").into());
    }
    Ok(format!("{user}:{}", bcrypt(renderer, args.str(1))?).into())
}

pub(super) fn derive(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let (counter, kind, password, user, site) =
        (args.int(0) as u32, args.text(1), args.str(2), args.str(3), args.str(4));
    let Some(shapes) = shapes(&kind) else {
        return Ok(format!("cannot find password template {kind}").into());
    };
    renderer.charge(2 * HASH_STEPS)?;
    let scoped = |name: &[u8]| [b"com.lyndir.masterpassword", &(name.len() as u32).to_be_bytes()[..], name].concat();
    let mut key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2).map_err(Error::new)?;
    scrypt::scrypt(password, &scoped(user), &cost, &mut key).map_err(Error::new)?;
    let seed =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &[scoped(site), counter.to_be_bytes().into()].concat());

    let shapes: Vec<_> = shapes.split_ascii_whitespace().collect();
    let shape = shapes[usize::from(seed.as_ref()[0]) % shapes.len()];
    let pick = |(class, &byte): (u8, &u8)| alphabet(class)[usize::from(byte) % alphabet(class).len()];
    Ok(shape.bytes().zip(&seed.as_ref()[1..]).map(pick).collect::<Vec<u8>>().into())
}

/// The algorithm's password shapes, in which each letter names an alphabet.
fn shapes(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        "long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno CvcvnoCvccCvcv
             CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno CvccnoCvccCvcv CvccCvccnoCvcv
             CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        "medium" => "CvcnoCvc CvcCvcno",
        "short" => "Cvcn",
        "basic" => "aaanaaan aannaaan aaannaaa",
        "pin" => "nnnn",
        _ => return None,
    })
}

fn alphabet(class: u8) -> &'static [u8] {
    match class {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'v' => b"aeiou",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}
