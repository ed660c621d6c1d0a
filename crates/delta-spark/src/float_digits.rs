//! Finds the decimal digits of a float as Java 17 does, which Spark 4 runs on by default.
//!
//! They are the fewest that identify the float, except for some large numbers and some powers of
//! two. Spark shows these digits, and rounds them when it makes a decimal.

use std::fmt::LowerExp;

use num_bigint::BigUint;

/// Returns the size of a float that is finite and not zero as a mantissa, and the power of two that
/// it is multiplied by. Also returns the most bits that a mantissa has.
fn split<T: Into<f64>>(value: T) -> (u64, i32, u32) {
    let (bits, least_exponent) = if size_of::<T>() == 4 {
        (f32::MANTISSA_DIGITS, f32::MIN_EXP)
    } else {
        (f64::MANTISSA_DIGITS, f64::MIN_EXP)
    };
    let size = value.into().abs();
    let spacing = libm::frexp(size).1.max(least_exponent) - bits.cast_signed();
    (libm::ldexp(size, -spacing) as u64, spacing, bits)
}

/// Returns whether a float's digits are surely those that Rust writes.
pub(crate) fn has_shortest_digits<T: Into<f64> + Copy>(value: T) -> bool {
    let size = value.into().abs();
    if !size.is_finite() || size == 0.0 {
        return true;
    }
    let (mantissa, spacing, bits) = split(value);
    let is_tiny_power = mantissa.is_power_of_two() && size < 1e-6;
    !(spacing > 0 || is_tiny_power || may_be_halfway(mantissa, spacing, bits))
}

/// Formats a float's digits as `{:e}` does.
pub(crate) fn scientific<T: Into<f64> + Copy + LowerExp>(value: T) -> String {
    if has_shortest_digits(value) {
        return format!("{value:e}");
    }
    let size = value.into().abs();
    let (mantissa, spacing, _) = split(value);
    let (digits, scale) = if spacing > 0 && size < i64::MAX as f64 {
        of_whole(size as u64, spacing)
    } else {
        by_division(mantissa, spacing, size.log10().floor() as i32 + 1)
    };
    let sign = if value.into() < 0.0 { "-" } else { "" };
    let digits = format!("{digits:e}");
    let (digits, exponent) = digits.split_once('e').unwrap_or_default();
    format!("{sign}{digits}e{}", exponent.parse().unwrap_or(0) + scale)
}

/// Returns whether the exact digits are about one more than identify the float. If only their last
/// 5 is dropped, Java rounds to an even digit, where Rust rounds up.
fn may_be_halfway(mantissa: u64, spacing: i32, bits: u32) -> bool {
    let zeros = mantissa.trailing_zeros();
    let exact = || {
        let places = spacing.unsigned_abs().checked_sub(zeros).filter(|places| *places > 0)?;
        5_u64.checked_pow(places)?.checked_mul(mantissa >> zeros)
    };
    exact().is_some_and(|digits| (1 << (bits - 1)..1 << (bits + 9)).contains(&digits))
}

/// Rounds off the digits that lie below a quarter of the spacing. Returns the others and the power
/// of ten of the last.
fn of_whole(number: u64, spacing: i32) -> (u64, i32) {
    let dropped = (1_u64 << (spacing - 2).max(0)).ilog10();
    let unit = 10_u64.pow(dropped);
    ((number + unit / 2) / unit, dropped.cast_signed())
}

/// Takes digits, from the one for 10 to the power of `scale`, until the rest is within a margin of
/// half the spacing. Returns them and the power of ten of the last.
fn by_division(mantissa: u64, spacing: i32, mut scale: i32) -> (u64, i32) {
    // Below a power of two the floats are twice as close, and Java uses that margin on both sides.
    let shift = 1 + i32::from(mantissa.is_power_of_two());
    let factor =
        |twos: i32, fives: i32| BigUint::from(5_u8).pow(fives.max(0).unsigned_abs()) << twos.max(0);
    let (mut rest, mut margin, divisor) = loop {
        let twos = spacing - shift - scale;
        let margin = factor(twos, -scale);
        let (rest, divisor) = (&margin * (mantissa << shift), factor(-twos, scale));
        if rest >= divisor {
            break (rest, margin, divisor);
        }
        scale -= 1;
    };
    let next = &divisor * 10_u8;
    // Where its numbers fit into 64 bits, Java leaves out the margin's end, and its sum can wrap.
    let is_small = next.bits() < 64 && rest.bits() < 64;
    let mut digits = 0;
    loop {
        digits = digits * 10 + u64::try_from(&rest / &divisor).unwrap_or(0);
        rest = rest % &divisor * 10_u8;
        margin *= 10_u8;
        let reach = &rest + &margin;
        let can_go_down = rest < margin;
        let can_go_up = if is_small {
            margin.bits() >= 64 || (reach > next && reach.bits() < 64)
        } else {
            reach >= next
        };
        if (can_go_down || can_go_up) && digits >= 10 {
            let is_nearer_above = (&rest * 2_u8 + digits % 2) > next;
            return (digits + u64::from(can_go_up && (!can_go_down || is_nearer_above)), scale);
        }
        scale -= 1;
    }
}
