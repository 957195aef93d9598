//! The order in which keys are written: `a2` before `a10`, punctuation before letters.

use std::cmp::Ordering;

use crate::Layout;

/// A merge sort of our own, because the order has cycles on odd keys and the standard sorts may panic on those.
pub(crate) fn sort<T: Copy>(entries: &mut [(&str, T)], layout: Layout) {
    let in_order = |a: &(&str, T), b: &(&str, T)| compare(a.0, b.0, layout).is_le();
    if entries.is_sorted_by(in_order) {
        return;
    }
    let (left, right) = entries.split_at_mut(entries.len() / 2);
    sort(left, layout);
    sort(right, layout);
    let mut merged = Vec::with_capacity(left.len() + right.len());
    let mut right = right.iter().peekable();
    for entry in &*left {
        merged.extend(std::iter::from_fn(|| right.next_if(|other| !in_order(entry, other))));
        merged.push(*entry);
    }
    merged.extend(right);
    entries.copy_from_slice(&merged);
}

fn compare(a: &str, b: &str, layout: Layout) -> Ordering {
    let Some(((at, x), y)) = a.char_indices().zip(b.chars()).find(|((_, x), y)| x != y) else {
        return a.len().cmp(&b.len());
    };
    let shared = &a[..at];
    let shared_digits = &shared[shared.trim_end_matches(|c: char| c.is_ascii_digit()).len()..];
    match (x.is_alphabetic(), y.is_alphabetic()) {
        (true, true) => x.cmp(&y),
        (false, false) => {
            // A zero is significant once a digit other than zero has gone before it.
            let carry = (x == '0' || y == '0') && shared_digits.bytes().any(|digit| digit != b'0');
            (leading_number(&a[at..], carry), x).cmp(&(leading_number(&b[at..], carry), y))
        }
        (x_is_letter, y_is_letter) if layout == Layout::Pretty && !shared_digits.is_empty() => {
            y_is_letter.cmp(&x_is_letter)
        }
        (x_is_letter, y_is_letter) => x_is_letter.cmp(&y_is_letter),
    }
}

/// The value and the length of the digits that a text starts with.
fn leading_number(text: &str, carry: bool) -> (i64, usize) {
    let digits = text.bytes().take_while(u8::is_ascii_digit);
    digits.fold((carry.into(), 0), |(value, length), digit| {
        (value.wrapping_mul(10).wrapping_add((digit - b'0').into()), length + 1)
    })
}
