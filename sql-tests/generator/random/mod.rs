//! Generates random statements.

mod changes;
mod expressions;
mod queries;
mod relations;

use fastrand::Rng;

use crate::rng::{chance, pick};
use crate::tables::Setup;
use crate::tree::{Alias, Statement};
use crate::types::Field;
use crate::validity::is_valid;

/// How many tables a statement may read. This bounds the number of joined rows, so that sums cannot
/// overflow.
const MAX_TABLES: i32 = 5;

/// Generates a valid statement that has exactly one correct result.
pub(crate) fn statement(rng: &mut Rng, setup: &Setup) -> Statement {
    loop {
        let tables_left = pick(rng, &[1, 2, 2, 3, 3, 3, 4, 4, MAX_TABLES]);
        let mut generator = Generator {
            rng,
            setup,
            ctes: Vec::new(),
            names: 0,
            tables_left,
            tie_breaking_windows_left: 0,
        };
        let statement = if generator.chance(20) {
            generator.change()
        } else {
            Statement::Query(generator.outermost_query())
        };
        if generator.tables_left >= tables_left - MAX_TABLES && is_valid(&statement, setup) {
            return statement;
        }
    }
}

/// A common table expression that is in scope.
#[derive(Clone)]
struct Cte {
    number: u32,
    fields: Vec<Field>,
    /// How many tables the common table expression reads.
    tables: i32,
}

struct Generator<'a> {
    rng: &'a mut Rng,
    setup: &'a Setup,
    ctes: Vec<Cte>,
    /// How many aliases and common table expressions have been numbered so far.
    names: u32,
    /// How many more tables the statement should read. At zero, no further join, set operation or
    /// subquery is started.
    tables_left: i32,
    /// How many more windows in the current select list may depend on the order of ties.
    tie_breaking_windows_left: usize,
}

impl Generator<'_> {
    fn chance(&mut self, percent: u32) -> bool {
        chance(self.rng, percent)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        pick(self.rng, choices)
    }

    fn maybe<T>(&mut self, percent: u32, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.chance(percent).then(|| make(self))
    }

    /// Picks a count from `counts`, and makes that many values.
    fn several<T>(&mut self, counts: &[usize], mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.pick(counts)).map(|_| make(self)).collect()
    }

    fn number(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    fn alias(&mut self) -> Alias {
        Some(self.number())
    }
}
