//! Kubernetes' quantities, such as `500m` and `1.5Gi`.
//!
//! A value is 37 significant digits and a power of ten, so it is `Copy` and `1e999999999` costs no more than `1`.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};
use std::str::FromStr;

use crate::duration::{split_decimal, split_digits};

/// Digits stay below this, which leaves an `i128` room for one more.
const DIGITS_LIMIT: i128 = 10i128.pow(37);
const NANO: i64 = -9;
const DECIMAL_SUFFIXES: [(&str, i64); 10] =
    [("", 0), ("m", -3), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18), ("u", -6), ("n", -9)];
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An amount that remembers its family of suffixes. Comparison is by value, and `Display` is the canonical form.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    digits: i128,
    exponent: i64,
    family: Family,
    /// Kubernetes would hold this as a big decimal, which it never calls an integer.
    big: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Decimal,
    Binary,
    Exponent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'")]
    Format,
    #[error("unable to parse numeric part of quantity")]
    Number,
    #[error("unable to parse quantity's suffix")]
    Suffix,
}

impl Quantity {
    /// Kubernetes' `ParseQuantity`, which also takes a lone sign or suffix as zero.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.is_empty() {
            return Err(Error::Format);
        }
        let (written, fraction, suffix) = split_decimal(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (family, power) = read_suffix(suffix)?;
        let whole = written.trim_start_matches('0');
        let (bits, exponent) = if family == Family::Binary { (power, 0) } else { (0, power) };
        let exponent = exponent - fraction.len() as i64;
        let length = (whole.len().max(1) + fraction.len()) as i64;
        let big = match family {
            Family::Binary => !fraction.is_empty() || length + bits * 3 / 10 > 14,
            _ => length > 18 || exponent < NANO,
        };
        if big && written.is_empty() && fraction.is_empty() {
            return Err(Error::Number);
        }
        let mut amount = Quantity { digits: 0, exponent, family, big };
        for digit in whole.bytes().chain(fraction.bytes()) {
            if amount.has_room() {
                amount.digits = amount.digits * 10 + i128::from(digit - b'0');
            } else {
                amount.exponent += 1;
            }
        }
        if bits > 0 {
            amount = Quantity { big, ..amount * Quantity::from(1i64 << bits) };
        }
        if big {
            amount = amount.in_nanos();
        }
        Ok(if text.starts_with('-') { -amount } else { amount })
    }

    /// The quantity that a number's shortest text denotes, if the number is finite.
    pub fn from_f64(value: f64) -> Option<Self> {
        Self::parse(&crate::go::float(value).to_string()).ok()
    }

    /// -1, 0 or 1.
    pub fn sign(self) -> i64 {
        self.digits.signum() as i64
    }

    /// Kubernetes' `AsInt64`, which follows the stored form: `1e3` is an integer, and `1.0` and `1000m` are not.
    pub fn as_integer(self) -> Option<i64> {
        if self.big || self.exponent < 0 { None } else { self.whole()?.try_into().ok() }
    }

    /// Kubernetes' `AsApproximateFloat64`.
    pub fn as_approximate_float(self) -> f64 {
        if self.digits == 0 {
            return 0.0;
        }
        let power = 10f64.powi(self.exponent.unsigned_abs().min(400) as i32);
        self.digits as f64 * if self.exponent < 0 { 1.0 / power } else { power }
    }

    /// The quotient, cut towards zero at the finer scale of the two operands. `None` for a divisor of zero.
    pub fn checked_div(self, divisor: Self) -> Option<Self> {
        let scale = self.exponent.min(divisor.exponent);
        let mut rest = self.digits.checked_rem(divisor.digits)?;
        let exponent = self.exponent.saturating_sub(divisor.exponent);
        let mut quotient = Quantity { digits: self.digits / divisor.digits, exponent, big: true, ..self };
        while quotient.exponent > scale && quotient.has_room() && self.digits != 0 {
            quotient.digits = quotient.digits * 10 + rest * 10 / divisor.digits;
            quotient.exponent -= 1;
            rest = rest * 10 % divisor.digits;
        }
        Some(quotient.cut_to(scale))
    }

    /// The remainder, with the dividend's sign. `None` unless both are whole and the divisor is not zero.
    pub fn checked_rem(self, divisor: Self) -> Option<Self> {
        Some(Quantity { digits: self.whole()?.checked_rem(divisor.whole()?)?, exponent: 0, ..self })
    }

    /// Whether the value, however it is stored, is a whole number of at most 37 digits.
    pub fn is_whole(self) -> bool {
        self.whole().is_some()
    }

    fn whole(self) -> Option<i128> {
        let units = self.reduced().refined_to(0);
        (units.exponent == 0).then_some(units.digits)
    }

    fn has_room(self) -> bool {
        self.digits.abs() < DIGITS_LIMIT / 10
    }

    /// Rounds a positive amount up to a multiple of `1n`, and caps it, as Kubernetes does when it parses.
    fn in_nanos(self) -> Self {
        let mut rounded = self.refined_to(NANO).cut_to(NANO);
        rounded.digits += i128::from(rounded < self);
        match self.family {
            Family::Binary if rounded > i64::MAX.into() => Quantity { digits: i64::MAX.into(), exponent: 0, ..self },
            Family::Binary if rounded.digits > 0 && rounded < 1.into() => {
                Quantity { family: Family::Decimal, ..rounded }
            }
            _ => rounded,
        }
    }

    /// The same value without trailing zeros.
    fn reduced(mut self) -> Self {
        if self.digits == 0 {
            self.exponent = 0;
        }
        while self.digits != 0 && self.digits % 10 == 0 {
            self = self.shortened();
        }
        self
    }

    fn shortened(self) -> Self {
        Quantity { digits: self.digits / 10, exponent: self.exponent.saturating_add(1), ..self }
    }

    /// The same value, with its exponent lowered as near to the given one as the digits allow.
    fn refined_to(mut self, exponent: i64) -> Self {
        if self.digits == 0 {
            self.exponent = self.exponent.min(exponent);
        }
        while self.exponent > exponent && self.has_room() {
            self.digits *= 10;
            self.exponent -= 1;
        }
        self
    }

    /// Drops the digits below a power of ten.
    fn cut_to(mut self, exponent: i64) -> Self {
        while self.exponent < exponent && self.digits != 0 {
            self = self.shortened();
        }
        Quantity { exponent: self.exponent.max(exponent), ..self }
    }
}

/// The family, and the power of two or ten.
fn read_suffix(suffix: &str) -> Result<(Family, i64), Error> {
    if let Some(&(_, power)) = DECIMAL_SUFFIXES.iter().find(|known| known.0 == suffix) {
        return Ok((Family::Decimal, power));
    }
    if let Some(index) = BINARY_SUFFIXES.iter().position(|&known| known == suffix) {
        return Ok((Family::Binary, 10 * (index as i64 + 1)));
    }
    let number = suffix.trim_start_matches(|c| "eEinumkKMGTP".contains(c));
    if !split_digits(number.strip_prefix(['+', '-']).unwrap_or(number)).1.is_empty() {
        return Err(Error::Format);
    }
    let power: Option<i32> = suffix.strip_prefix(['e', 'E']).and_then(|power| power.parse().ok());
    Ok((Family::Exponent, power.ok_or(Error::Suffix)?.into()))
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl From<i64> for Quantity {
    fn from(value: i64) -> Self {
        Quantity { digits: value.into(), exponent: 0, family: Family::Decimal, big: false }
    }
}

impl Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Quantity { digits: -self.digits, ..self }
    }
}

/// The sum has the family of the left operand, unless that is zero.
impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let big = self.big || other.big;
        match (self.digits, other.digits) {
            (0, 0) => return Quantity { big, family: other.family, ..self },
            (0, _) => return Quantity { big, ..other },
            (_, 0) => return Quantity { big, ..self },
            _ => {}
        }
        let (left, right) = (self.refined_to(other.exponent), other.refined_to(self.exponent));
        let exponent = left.exponent.max(right.exponent);
        let digits = left.cut_to(exponent).digits + right.cut_to(exponent).digits;
        let sum = Quantity { digits, exponent, big: big || i64::try_from(digits).is_err(), ..self };
        if digits.abs() < DIGITS_LIMIT { sum } else { sum.shortened() }
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

/// The product has the family of the left operand.
impl Mul for Quantity {
    type Output = Self;

    fn mul(mut self, mut other: Self) -> Self {
        loop {
            match self.digits.checked_mul(other.digits) {
                Some(digits) if digits.unsigned_abs() < DIGITS_LIMIT.unsigned_abs() => {
                    let exponent = self.exponent.saturating_add(other.exponent);
                    return Quantity { digits, exponent, big: true, ..self };
                }
                _ if self.digits % 10 == 0 => self = self.shortened(),
                _ if other.digits % 10 == 0 || other.digits.abs() > self.digits.abs() => other = other.shortened(),
                _ => self = self.shortened(),
            }
        }
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        let (left, right) = (self.refined_to(other.exponent), other.refined_to(self.exponent));
        // If the exponents still differ, the higher one has a full set of digits and so the greater size.
        let size = (left.exponent, left.digits.abs()).cmp(&(right.exponent, right.digits.abs()));
        self.sign().cmp(&other.sign()).then(if self.digits < 0 { size.reverse() } else { size })
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Quantity {}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(mut count) = self.whole().filter(|count| self.family == Family::Binary && count.abs() >= 1024) {
            let mut suffix = "";
            for larger in BINARY_SUFFIXES {
                if count % 1024 == 0 {
                    (count, suffix) = (count / 1024, larger);
                }
            }
            return write!(out, "{count}{suffix}");
        }
        let Quantity { digits, exponent, .. } = self.reduced();
        let zeros = exponent.rem_euclid(3);
        let power = exponent.saturating_sub(zeros);
        write!(out, "{digits}{}", "0".repeat(zeros as usize))?;
        match DECIMAL_SUFFIXES.iter().find(|known| known.1 == power) {
            Some((suffix, _)) if self.family != Family::Exponent || power == 0 => out.write_str(suffix),
            _ => write!(out, "e{power}"),
        }
    }
}
