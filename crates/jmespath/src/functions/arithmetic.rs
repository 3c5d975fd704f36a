//! Arithmetic on numbers, quantities and durations.

use ephor_formats::{Quantity, duration};
use ephor_json::Json;

use self::Operand::{Amount, Duration, Number};
use super::{ANY, ARRAY, Call, Function, NUMBER, Type, function};
use crate::error::Stop;
use crate::interpreter::Outcome;
use crate::value::{as_number, number};

const TWO: &[&[Type]] = &[ANY, ANY];
const MISMATCH: &str = "Types mismatch";
const ZERO_DIVISOR: &str = "Zero divisor passed";
const OUT_OF_RANGE: &str = "the result is out of range";

pub(super) const FUNCTIONS: &[Function] = &[
    function("abs", &[NUMBER], "number", "Drops a number's sign", |call| Ok(number(call.number(0).abs()))),
    function("ceil", &[NUMBER], "number", "Rounds up", |call| Ok(number(call.number(0).ceil()))),
    function("floor", &[NUMBER], "number", "Rounds down", |call| Ok(number(call.number(0).floor()))),
    function(
        "round",
        &[NUMBER, NUMBER],
        "number",
        "Rounds to a number of decimal places, halves away from zero",
        round,
    ),
    function("avg", &[&[Type::Numbers]], "number", "Gives the mean, or null for an empty list", |call| {
        Ok(number(call.array(0).iter().filter_map(|&item| as_number(item)).sum::<f64>() / call.array(0).len() as f64))
    }),
    function(
        "to_number",
        &[ANY],
        "number",
        "Reads a number from a string; anything else but a number gives null",
        |call| {
            Ok(match call.value(0) {
                Json::Str(text) => text.parse().map_or(Json::Null, number),
                value => as_number(value).map_or(Json::Null, |_| value),
            })
        },
    ),
    function("add", TWO, "number|string", "Adds two numbers, quantities or durations", |call| binary(call, add)),
    function("subtract", TWO, "number|string", "Subtracts two numbers, quantities or durations", |call| {
        binary(call, subtract)
    }),
    function("multiply", TWO, "number|string", "Multiplies a number, quantity or duration by a number", |call| {
        binary(call, multiply)
    }),
    function(
        "divide",
        TWO,
        "number|string",
        "Divides by a number, or gives the ratio of two quantities or durations",
        |call| binary(call, divide),
    ),
    function(
        "modulo",
        TWO,
        "number|string",
        "Gives the remainder of two whole numbers, quantities or durations",
        |call| binary(call, modulo),
    ),
    function("sum", &[ARRAY], "number|string", "Adds up a list of numbers, quantities or durations", sum),
];

#[derive(Clone, Copy)]
enum Operand {
    Number(f64),
    Amount(Quantity),
    Duration(i64),
}

type Computed = Result<Operand, &'static str>;

impl Operand {
    /// A string is a quantity if it can be, so `30m` is thirty thousandths.
    fn read<'a>(call: &Call<'_, 'a>, value: Json) -> Result<Self, Stop<'a>> {
        let operand = match value {
            Json::Str(text) => {
                Quantity::parse(text).ok().map(Amount).or_else(|| duration::recognize(text).map(Duration))
            }
            _ => as_number(value).map(Number),
        };
        operand.ok_or_else(|| call.fail("invalid operand"))
    }

    fn write<'a>(self, call: &Call<'_, 'a>) -> Outcome<'a> {
        match self {
            Number(value) if value.is_finite() => Ok(number(value)),
            Number(_) => Err(call.fail(OUT_OF_RANGE)),
            Amount(amount) => call.text(amount),
            Duration(nanos) => call.text(duration::display(nanos)),
        }
    }
}

fn binary<'a>(call: &Call<'_, 'a>, operation: fn(Operand, Operand) -> Computed) -> Outcome<'a> {
    let (left, right) = (Operand::read(call, call.value(0))?, Operand::read(call, call.value(1))?);
    operation(left, right).map_err(|detail| call.fail(detail))?.write(call)
}

fn sum<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let (first, rest) = match call.array(0) {
        [] => return Err(call.fail("at least one element in the array is required")),
        [only] => return Ok(*only),
        [first, rest @ ..] => (*first, rest),
    };
    let mut total = Operand::read(call, first)?;
    for &item in rest {
        call.env.step(1 + item.as_str().map_or(0, str::len))?;
        total = add(total, Operand::read(call, item)?).map_err(|detail| call.fail(detail))?;
    }
    total.write(call)
}

fn add(left: Operand, right: Operand) -> Computed {
    match (left, right) {
        (Number(left), Number(right)) => Ok(Number(left + right)),
        (Amount(left), Amount(right)) => Ok(Amount(left + right)),
        (Duration(left), Duration(right)) => left.checked_add(right).map(Duration).ok_or(OUT_OF_RANGE),
        _ => Err(MISMATCH),
    }
}

fn subtract(left: Operand, right: Operand) -> Computed {
    let negated = match right {
        Number(value) => Number(-value),
        Amount(amount) => Amount(-amount),
        Duration(nanos) => Duration(nanos.checked_neg().ok_or(OUT_OF_RANGE)?),
    };
    add(left, negated)
}

fn multiply(left: Operand, right: Operand) -> Computed {
    match (left, right) {
        (Number(left), Number(right)) => Ok(Number(left * right)),
        (Amount(amount), Number(factor)) | (Number(factor), Amount(amount)) => {
            Ok(Amount(amount * Quantity::from_f64(factor).ok_or(OUT_OF_RANGE)?))
        }
        (Duration(nanos), Number(factor)) | (Number(factor), Duration(nanos)) => from_seconds(seconds(nanos) * factor),
        _ => Err(MISMATCH),
    }
}

fn divide(left: Operand, right: Operand) -> Computed {
    let ratio = |left: f64, right: f64| if right == 0.0 { Err(ZERO_DIVISOR) } else { Ok(left / right) };
    match (left, right) {
        (Number(left), Number(right)) => ratio(left, right).map(Number),
        (Amount(left), Amount(right)) => ratio(left.as_approximate_float(), right.as_approximate_float()).map(Number),
        (Duration(left), Duration(right)) => ratio(seconds(left), seconds(right)).map(Number),
        (Amount(amount), Number(divisor)) => {
            amount.checked_div(Quantity::from_f64(divisor).ok_or(OUT_OF_RANGE)?).map(Amount).ok_or(ZERO_DIVISOR)
        }
        (Duration(nanos), Number(divisor)) => from_seconds(ratio(seconds(nanos), divisor)?),
        _ => Err(MISMATCH),
    }
}

fn modulo(left: Operand, right: Operand) -> Computed {
    const FRACTION: &str = "Non-integer argument(s) passed for modulo";
    match (left, right) {
        (Number(left), Number(right)) if left.fract() != 0.0 || right.fract() != 0.0 => Err(FRACTION),
        (Amount(left), Amount(right)) if !left.is_whole() || !right.is_whole() => Err(FRACTION),
        (Number(_), Number(0.0)) | (Duration(_), Duration(0)) => Err(ZERO_DIVISOR),
        (Number(left), Number(right)) => Ok(Number(left % right)),
        (Amount(left), Amount(right)) => left.checked_rem(right).map(Amount).ok_or(ZERO_DIVISOR),
        (Duration(left), Duration(right)) => Ok(Duration(left.wrapping_rem(right))),
        _ => Err(MISMATCH),
    }
}

fn seconds(nanos: i64) -> f64 {
    (nanos / duration::SECOND) as f64 + (nanos % duration::SECOND) as f64 / 1e9
}

fn from_seconds(seconds: f64) -> Computed {
    i64::try_from((seconds * 1e9) as i128).map(Duration).map_err(|_| OUT_OF_RANGE)
}

fn round<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let places = call.number(1);
    if places.fract() != 0.0 {
        return Err(call.fail("Non-integer argument(s) passed for round off"));
    }
    if places < 0.0 {
        return Err(call.fail(format_args!("{places} argument is out of bounds (0)")));
    }
    let scale = 10f64.powf(places);
    let rounded = (call.number(0) * scale).round() / scale;
    Ok(if rounded.is_finite() { number(rounded) } else { call.value(0) })
}
