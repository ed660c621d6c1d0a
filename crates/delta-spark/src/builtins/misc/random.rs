//! Random values and unique identifiers.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringViewArray, StringViewBuilder};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};
use delta_exec::SEEDED_PREFIX;
use uuid::{Builder, Uuid};

use super::stateful;
use super::twister::Twister;
use super::xorshift::XorShift;
use crate::builtins::strings::rows::{Budget, Row, check_size, read};
use crate::expression::{Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Random values",
    kind: Kind::Scalar,
    kernels: &[RAND, RANDN, RANDSTR, UUID],
    functions: &[
        Function {
            names: &["rand", "random"],
            signatures: &["rand() -> DOUBLE", "rand(seed INTEGRAL) -> DOUBLE"],
            doc: "Returns a random number that is at least 0 and less than 1. A constant `seed` \
                  gives the numbers that Spark gives in its first partition. So that each run pairs them \
                  with the same rows, the input is read on one thread.",
            examples: &[
                ("rand() < 1", "true"),
                ("SELECT round(rand(42), 4) FROM range(2)", "0.6192; 0.5096"),
            ],
            body: Body::Build(|mut call| numbers(&mut call, 0, RAND, XorShift::uniform)),
        },
        Function {
            names: &["randn"],
            signatures: &["randn() -> DOUBLE", "randn(seed INTEGRAL) -> DOUBLE"],
            doc: "Returns a random number from the standard normal distribution. See `rand` for \
                  the seed.",
            examples: &[("round(randn(42), 4)", "2.3845")],
            body: Body::Build(|mut call| numbers(&mut call, 0, RANDN, XorShift::normal)),
        },
        Function {
            names: &["uniform"],
            signatures: &[
                "uniform(min NUMERIC, max NUMERIC)",
                "uniform(min NUMERIC, max NUMERIC, seed INTEGRAL)",
            ],
            doc: "Returns a random number between two constants, in the wider of their types. See \
                  `rand` for the seed.",
            examples: &[("uniform(100, 200, 42)", "161"), ("uniform(0, 2.50, 42)", "1.55")],
            body: Body::Build(uniform),
        },
        Function {
            names: &["randstr"],
            signatures: &[
                "randstr(length INT) -> STRING",
                "randstr(length INT, seed INTEGRAL) -> STRING",
            ],
            doc: "Returns a constant number of random digits and ASCII letters. See `rand` for \
                  the seed.",
            examples: &[("length(randstr(12))", "12")],
            body: Body::Build(randstr),
        },
        Function {
            names: &["uuid"],
            signatures: &["uuid() -> STRING", "uuid(seed INTEGRAL) -> STRING"],
            doc: "Returns a random UUID of version 4. See `rand` for the seed.",
            examples: &[
                ("SELECT count(DISTINCT uuid()), max(length(uuid())) FROM range(5)", "5, 36"),
                ("uuid(7)", "cee40aac-b68a-440d-b75a-41718652cb36"),
            ],
            body: Body::Build(uuid),
        },
        Function {
            names: &["monotonically_increasing_id"],
            signatures: &["monotonically_increasing_id() -> BIGINT"],
            doc: "Returns a number that no other row gets from this call. The numbers start at 0, \
                  and follow the order of a table or of a sorted subquery.",
            examples: &[("SELECT monotonically_increasing_id() FROM range(3)", "0; 1; 2")],
            body: Body::Build(|call| {
                let mut ids = 0..;
                Ok(stateful::plan(call.cx, call.name.to_owned(), Type::BigInt, move |rows| {
                    Ok(Arc::new(Int64Array::from_iter_values(ids.by_ref().take(rows))))
                }))
            }),
        },
    ],
};

const RAND: Kernel =
    Kernel::volatile("rand", |batch| Ok(draw(&mut unseeded(), batch.rows(), XorShift::uniform)));
const RANDN: Kernel =
    Kernel::volatile("randn", |batch| Ok(draw(&mut unseeded(), batch.rows(), XorShift::normal)));
const RANDSTR: Kernel = Kernel::volatile("randstr", |batch| {
    draw_texts(&mut unseeded(), batch.rows(), length_of(batch.constant(0))?)
});
const UUID: Kernel = Kernel::volatile("uuid", |batch| {
    read::<Row>(batch)?.write(|_, out| {
        out.push_str(Uuid::new_v4().hyphenated().encode_lower(&mut Uuid::encode_buffer()));
        Ok(())
    })
});

fn unseeded() -> XorShift {
    XorShift::new(fastrand::i64(..))
}

/// Returns the seed at `index`, if the call has one. NULL stands for 0.
fn seed(call: &mut Call, index: usize) -> Result<Option<i64>> {
    if index == call.args.len() {
        return Ok(None);
    }
    call.cast(index, &Type::BigInt)?;
    match call.cx.constant(&call.args[index])? {
        Some(ScalarValue::Int64(seed)) => Ok(Some(seed.unwrap_or(0))),
        _ => Err(Error::new(
            ErrorClass::SeedExpressionIsUnfoldable,
            format!("the seed of `{}` must be a constant", call.name),
        )),
    }
}

/// Returns the seed at `index` and the generator that `uuid` and `shuffle` use for it. For these,
/// NULL is no seed.
pub(crate) fn twister(call: &mut Call, index: usize) -> Result<Option<(i64, Twister)>> {
    let seed = seed(call, index)?;
    if seed.is_some() && call.constant(index)?.is_null() {
        return Ok(None);
    }
    Ok(seed.map(|seed| (seed, Twister::new(seed))))
}

fn draw(generator: &mut XorShift, rows: usize, next: impl Fn(&mut XorShift) -> f64) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values((0..rows).map(|_| next(generator))))
}

/// Plans random doubles, which come from `kernel` unless there is a seed at `index`.
fn numbers(
    call: &mut Call,
    index: usize,
    kernel: Kernel,
    next: fn(&mut XorShift) -> f64,
) -> Result<Typed> {
    let Some(seed) = seed(call, index)? else {
        return Ok(call.cx.kernel(kernel, [], Type::Double));
    };
    let mut generator = XorShift::new(seed);
    let name = format!("{SEEDED_PREFIX}{}_{seed}", kernel.name);
    Ok(stateful::plan(call.cx, name, Type::Double, move |rows| {
        Ok(draw(&mut generator, rows, next))
    }))
}

fn uuid(mut call: Call) -> Result<Typed> {
    let Some((seed, mut generator)) = twister(&mut call, 0)? else {
        return Ok(call.cx.kernel(UUID, [], Type::String));
    };
    Ok(stateful::plan(call.cx, format!("{SEEDED_PREFIX}uuid_{seed}"), Type::String, move |rows| {
        let ids = (0..rows).map(|_| Builder::from_random_bytes(generator.bytes()).into_uuid());
        Ok(Arc::new(StringViewArray::from_iter_values(ids.map(|id| id.to_string()))))
    }))
}

fn uniform(mut call: Call) -> Result<Typed> {
    let result = match (&call.args[0].ty, &call.args[1].ty) {
        (Type::Double, _) | (_, Type::Double) => Type::Double,
        (Type::Float, _) | (_, Type::Float) => Type::Float,
        (left @ Type::Decimal(p1, s1), Type::Decimal(p2, s2)) if p1 - s1 >= p2 - s2 && s1 >= s2 => {
            left.clone()
        }
        (_, decimal @ Type::Decimal(..)) | (decimal @ Type::Decimal(..), _) => decimal.clone(),
        (left, right) => if left.digits() > right.digits() { left } else { right }.clone(),
    };
    let mut bound = |index| {
        call.cast(index, &Type::Double)?;
        call.constant(index).map(|value| Typed::literal(value, Type::Double))
    };
    let [min, max] = [bound(0)?, bound(1)?];
    let cx = call.cx;
    let fraction = numbers(&mut call, 2, RAND, XorShift::uniform)?;
    let offset = cx.call("*", [cx.call("-", [max, min.clone()])?, fraction])?;
    cx.cast(cx.call("+", [min, offset])?, &result)
}

/// Returns the length of a random string. NULL stands for 0.
fn length_of(length: Option<&ScalarValue>) -> Result<usize> {
    let Some(&ScalarValue::Int32(Some(length))) = length else { return Ok(0) };
    let length = usize::try_from(length).map_err(|_| {
        Error::new(
            ErrorClass::InvalidParameterValue,
            "the length of `randstr` must not be negative",
        )
    })?;
    check_size(length).map(|()| length)
}

fn randstr(mut call: Call) -> Result<Typed> {
    let length = length_of(Some(&call.constant(0)?))?;
    let Some(seed) = seed(&mut call, 1)? else {
        return Ok(call.cx.kernel(RANDSTR, call.args, Type::String));
    };
    let mut generator = XorShift::new(seed);
    let name = format!("{SEEDED_PREFIX}randstr_{length}_{seed}");
    Ok(stateful::plan(call.cx, name, Type::String, move |rows| {
        draw_texts(&mut generator, rows, length)
    }))
}

fn draw_texts(generator: &mut XorShift, rows: usize, length: usize) -> Result<ArrayRef> {
    Budget::default().spend(rows.saturating_mul(length))?;
    let mut texts = StringViewBuilder::with_capacity(rows);
    for _ in 0..rows {
        texts.append_value((0..length).map(|_| generator.alphanumeric()).collect::<String>());
    }
    Ok(Arc::new(texts.finish()))
}
