//! Generates random expressions of a given type.

use super::Generator;
use crate::forms::{self, Form, Slot};
use crate::tree::{Expr, Kind, SortKey, Window};
use crate::types::Type;
use crate::validity::is_qualified;

/// What an expression may be made of.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope<'a> {
    /// The columns of the input, or after GROUP BY its keys.
    pub(super) local: &'a [Expr],
    /// The columns of the queries around a subquery.
    pub(super) outer: &'a [Expr],
    /// The columns that aggregate functions may use, or `None` where no aggregate is allowed.
    pub(super) aggregated: Option<&'a [Expr]>,
    /// The chance of a window function at each node, in percent.
    pub(super) windows: u32,
    /// The chance of a subquery at each boolean node, in percent. Other nodes have a third of that
    /// chance.
    pub(super) subqueries: u32,
}

impl<'a> Scope<'a> {
    pub(super) fn of(local: &'a [Expr]) -> Self {
        Self { local, ..Self::default() }
    }
}

impl Generator<'_> {
    /// Picks a type, which is usually that of a column in scope.
    pub(super) fn any_type(&mut self, scope: Scope) -> Type {
        let columns = scope.aggregated.unwrap_or(scope.local);
        if scope.aggregated.is_some() && self.chance(35) {
            Type::BigInt
        } else if columns.is_empty() || self.chance(8) {
            self.pick(&Type::ALL)
        } else {
            self.pick(columns).ty
        }
    }

    pub(super) fn any_expr(&mut self, depth: u32, scope: Scope) -> Expr {
        let ty = self.any_type(scope);
        self.expr(ty, depth, scope)
    }

    pub(super) fn condition(&mut self, scope: Scope) -> Expr {
        let depth = self.pick(&[1, 1, 1, 2, 2, 3]);
        self.expr(Type::Bool, depth, scope)
    }

    pub(super) fn expr(&mut self, ty: Type, depth: u32, scope: Scope) -> Expr {
        let is_condition = ty == Type::Bool;
        let subqueries = if is_condition { scope.subqueries } else { scope.subqueries / 3 };
        if self.chance(scope.windows) {
            return self.window(ty, scope);
        }
        if self.tables_left > 0 && self.chance(subqueries) {
            return self.subquery(ty, scope);
        }
        if let Some(input) = scope.aggregated
            && self.chance(if is_condition { 10 } else { 50 })
        {
            return self
                .aggregate(ty, Scope { subqueries: scope.subqueries / 3, ..Scope::of(input) });
        }
        if is_condition && self.chance(if depth == 0 { 75 } else { 35 }) {
            let form = self.form(forms::COMPARISONS, ty);
            return self.call(Kind::Scalar(form), form, ty, depth.saturating_sub(1), scope);
        }
        if depth == 0 || self.chance(if is_condition { 5 } else { 40 }) {
            return self.leaf(ty, scope);
        }
        let has_input = |slot: &Slot| {
            let columns = scope.aggregated.unwrap_or(scope.local);
            slot.is_none_or(|ty| ty == Type::Bool || columns.iter().any(|column| column.ty == ty))
        };
        // Skip forms whose first parameter has a type that no column has, since that argument would
        // likely be a literal.
        let useful = forms::SCALARS.iter().filter(|form| form.params.first().is_none_or(has_input));
        let form = self.form(useful, ty);
        self.call(Kind::Scalar(form), form, ty, depth - 1, scope)
    }

    /// Generates a comparison between two sets of columns, as in a join or a correlated subquery.
    pub(super) fn comparison_between(&mut self, left: &[Expr], right: &[Expr]) -> Expr {
        let mut shared: Vec<_> = left.iter().map(|column| column.ty).collect();
        shared.retain(|ty| right.iter().any(|column| column.ty == *ty));
        let ty = if shared.is_empty() { Type::Int } else { self.pick(&shared) };
        let mut sides = [left, right].map(|side| match self.column(ty, side) {
            Some(column) if self.chance(85) => column,
            _ => self.expr(ty, 1, Scope::of(side)),
        });
        self.rng.shuffle(&mut sides);
        let [first, second] = sides;
        Expr::condition(self.form(forms::COMPARISONS, Type::Bool), first, second)
    }

    pub(super) fn sort_key(&mut self, expr: Expr) -> SortKey {
        let nulls_first = self.maybe(30, |this| this.rng.bool());
        SortKey { expr, is_descending: self.chance(35), nulls_first }
    }

    pub(super) fn column(&mut self, ty: Type, columns: &[Expr]) -> Option<Expr> {
        let fitting: Vec<_> = columns.iter().filter(|column| column.ty == ty).collect();
        (!fitting.is_empty()).then(|| self.pick(&fitting).clone())
    }

    pub(super) fn literal(&mut self, ty: Type) -> Expr {
        Expr::literal(ty, self.maybe(95, |this| this.pick(ty.values())))
    }

    pub(super) fn aggregate(&mut self, ty: Type, input: Scope) -> Expr {
        let form = self.form(forms::AGGREGATES, ty);
        let percent = if form.spark.contains("{s}") { 15 } else { 0 };
        let filter = self.maybe(percent, |this| this.expr(Type::Bool, 1, Scope::of(input.local)));
        let depth = self.pick(&[0, 0, 1]);
        self.call(Kind::Aggregate(form, filter.map(Box::new)), form, ty, depth, input)
    }

    fn leaf(&mut self, ty: Type, scope: Scope) -> Expr {
        let is_outer = !scope.outer.is_empty() && self.chance(8);
        match self.column(ty, if is_outer { scope.outer } else { scope.local }) {
            Some(column) if self.chance(90) => column,
            _ => self.literal(ty),
        }
    }

    /// Picks by weight one of the forms that can return `ty`. At least one such form must exist.
    fn form(&mut self, forms: impl IntoIterator<Item = &'static Form>, ty: Type) -> &'static Form {
        let fitting =
            forms.into_iter().filter(|form| form.result.is_none_or(|result| result == ty));
        let weighted = fitting.flat_map(|form| std::iter::repeat_n(form, form.weight as usize));
        self.pick(&weighted.collect::<Vec<_>>())
    }

    /// Generates a call of a form with random arguments. Arguments after the first are often
    /// literals. An argument that shares a type variable with an earlier one sometimes has a
    /// narrower type.
    pub(super) fn call(
        &mut self,
        kind: Kind,
        form: &Form,
        ty: Type,
        depth: u32,
        scope: Scope,
    ) -> Expr {
        let mut any = if form.result.is_none() { ty } else { self.any_type(scope) };
        if any == Type::Bool && form.result.is_some() && self.chance(70) {
            any = Type::Int;
        }
        let mut args: Vec<Expr> = Vec::new();
        for (index, param) in form.params.iter().enumerate() {
            let may_narrow = param.is_none() && form.params[..index].contains(&None);
            let ty =
                if may_narrow && self.chance(10) { any.narrower() } else { param.unwrap_or(any) };
            let is_literal = index > 0 && self.chance(if ty == Type::Bool { 5 } else { 50 });
            let arg = if is_literal { self.literal(ty) } else { self.expr(ty, depth, scope) };
            // Usually replace a repeated argument with a literal. Often only one column has the
            // type, and most comparisons would otherwise be like `a = a`.
            let is_repeat = args.contains(&arg) && self.chance(85);
            args.push(if is_repeat { self.literal(ty) } else { arg });
        }
        Expr { ty, kind, args }
    }

    fn window(&mut self, ty: Type, scope: Scope) -> Expr {
        let scope = Scope { aggregated: scope.aggregated, ..Scope::of(scope.local) };
        let key = |this: &mut Self| {
            let depth = this.pick(&[0, 0, 0, 1]);
            let key = this.any_expr(depth, scope);
            (!key.is_literal()).then_some(key)
        };
        let partition = self.several(&[0, 0, 1, 1, 2], key).into_iter().flatten().collect();
        let mut order: Vec<_> = self.several(&[0, 1, 1, 1, 2], key).into_iter().flatten().collect();
        let aggregates = forms::AGGREGATES
            .iter()
            .filter(|form| form.spark.contains("{s}") && !form.spark.contains("DISTINCT"));

        let breaks_ties = self.tie_breaking_windows_left > 0 && self.chance(55);
        self.tie_breaking_windows_left -= usize::from(breaks_ties);
        let (form, frame) = if breaks_ties && self.chance(40) {
            (self.form(forms::POSITIONS, ty), None)
        } else if breaks_ties {
            let form = self.form(aggregates.chain(forms::FRAME_VALUES), ty);
            (form, self.maybe(85, |this| this.pick(forms::ROW_FRAMES)))
        } else if ty == Type::Int && !order.is_empty() && self.chance(40) {
            (self.form(forms::RANKS, ty), None)
        } else if self.chance(25)
            && let Some(number) = self.column(Type::Int, scope.local)
        {
            order = vec![number];
            (self.form(aggregates, ty), Some(self.pick(forms::DISTANCE_FRAMES)))
        } else {
            let percent = if order.is_empty() { 0 } else { 25 };
            (self.form(aggregates, ty), self.maybe(percent, |this| this.pick(forms::PEER_FRAMES)))
        };
        let order = order.into_iter().map(|key| self.sort_key(key)).collect();
        let window = Window { partition, order, frame, breaks_ties };
        let depth = self.pick(&[0, 0, 1]);
        self.call(Kind::Window(form, window), form, ty, depth, scope)
    }

    fn subquery(&mut self, ty: Type, scope: Scope) -> Expr {
        let mut outer = Vec::new();
        if self.chance(70) {
            outer.extend_from_slice(scope.local);
            outer.extend_from_slice(if self.chance(20) { scope.outer } else { &[] });
            outer.retain(is_qualified);
        }
        if ty != Type::Bool || self.chance(5) {
            let query = Box::new(self.scalar_query(ty, &outer));
            return Expr { ty, kind: Kind::Subquery(&forms::SCALAR_SUBQUERY, query), args: vec![] };
        }
        let form = self.form(forms::SUBQUERY_TESTS, ty);
        let depth = self.pick(&[0, 0, 1]);
        let plain = Scope { subqueries: 0, windows: 0, ..scope };
        let args: Vec<_> = form.params.iter().map(|_| self.any_expr(depth, plain)).collect();
        let types: Vec<_> = args.iter().map(|value| value.ty).collect();
        let query = self.query((!types.is_empty()).then_some(&types), &outer);
        Expr { ty, kind: Kind::Subquery(form, Box::new(query)), args }
    }
}
