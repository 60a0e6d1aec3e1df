//! From text to a syntax tree that is small enough to plan.

use std::{collections::HashMap, ops::ControlFlow};

use arrow::datatypes::DECIMAL128_MAX_PRECISION;
use datafusion::{
    common::{Result, plan_err},
    sql::{
        parser::{DFParser, DFParserBuilder, Statement},
        sqlparser::ast::{
            BinaryOperator, CastKind, DataType, Expr, ExprWithAlias, Ident, ObjectName, Query,
            Select, SelectItem, Value, VisitMut, VisitorMut,
        },
        sqlparser::{dialect::GenericDialect, parser::ParserError, tokenizer::Tokenizer},
    },
};

use crate::{functions::macros, nested};

/// A tree is as deep as its text is long until it has been checked, and dropping it recurses too.
const MOST_BYTES: usize = 256 << 10;

/// Each `+` or `||` of a chain is a level. Planning takes time with the square of this.
const MOST_DEPTH: usize = 500;

/// DataFusion plans a `WITH` query again for each mention, so a short text can mean a huge plan.
const MOST_TABLES: usize = 1_000;

/// Parses one statement.
pub fn parse_query(sql: &str) -> Result<Statement> {
    let mut statements = parser(sql)?.parse_statements()?;
    let (Some(mut statement), None) = (statements.pop_front(), statements.pop_front()) else {
        return plan_err!("give exactly one SELECT");
    };
    let mut inner = &mut statement;
    loop {
        match inner {
            Statement::Explain(explain) => inner = &mut explain.statement,
            Statement::Statement(query) => break check(&mut **query)?,
            _ => break,
        }
    }
    Ok(statement)
}

/// Parses one expression.
pub fn parse_expression(sql: &str) -> Result<Expr> {
    let ExprWithAlias { mut expr, alias } = parser(sql)?.parse_into_expr()?;
    if let Some(alias) = alias {
        return plan_err!("unexpected {alias} after the end of the expression");
    }
    check(&mut expr)?;
    Ok(expr)
}

fn parser(sql: &str) -> Result<DFParser<'static>> {
    if sql.len() > MOST_BYTES {
        let most = MOST_BYTES >> 10;
        return plan_err!("it is over {most} KiB long; load a long list as a dataset of its own");
    }
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
    let mut tokens = tokens.map_err(ParserError::from)?;
    nested::disguise_lambdas(&mut tokens);
    DFParserBuilder::new(tokens).build()
}

fn check(tree: &mut impl VisitMut) -> Result<()> {
    match tree.visit(&mut Size::default()) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(why) => plan_err!("{why}"),
    }
}

#[derive(Default)]
struct Size {
    depth: usize,
    /// The length of all that macros have stood for. Some repeat their arguments.
    expanded_bytes: usize,
    /// How many tables each of the queries around this place has read so far, the innermost last.
    tables: Vec<usize>,
    /// The names of the `WITH` queries that are yet to be counted, by their address.
    names: HashMap<*const Query, String>,
    /// How many tables each `WITH` query reads.
    named: HashMap<String, usize>,
}

impl Size {
    fn read(&mut self, tables: usize) -> ControlFlow<String> {
        let Some(so_far) = self.tables.last_mut() else { return ControlFlow::Continue(()) };
        *so_far += tables;
        if *so_far > MOST_TABLES {
            return ControlFlow::Break(format!(
                "it reads more than {MOST_TABLES} tables, as a WITH query is read again at each \
                 mention; make that part a gold dataset"
            ));
        }
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Size {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.names.insert(&raw const *cte.query, cte.alias.name.value.to_lowercase());
        }
        self.tables.push(0);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        let tables = self.tables.pop().unwrap_or(0).max(1);
        let Some(name) = self.names.remove(&(&raw const *query)) else { return self.read(tables) };
        // An inner query may reuse the name. Counting the larger can only refuse too soon.
        let known = self.named.entry(name).or_default();
        *known = tables.max(*known);
        ControlFlow::Continue(())
    }

    /// A column is called what the query says, and not what that stands for.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<String> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && macros::is_call(expr)
            {
                let alias = Ident::with_quote('"', expr.to_string());
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &mut ObjectName) -> ControlFlow<String> {
        let name = match &relation.0[..] {
            [only] => only.as_ident().map(|name| name.value.to_lowercase()),
            _ => None,
        };
        self.read(name.and_then(|name| self.named.get(&name).copied()).unwrap_or(1))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        balance(expr);
        nested::restore_lambdas(expr);
        nested::quote_fields(expr);
        if let Expr::Lambda(lambda) = expr {
            nested::reach_into_parameters(lambda);
        }
        self.depth += 1;
        if self.depth > MOST_DEPTH {
            return ControlFlow::Break(format!(
                "it nests more than {MOST_DEPTH} levels deep; compute a part of it first"
            ));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        self.depth -= 1;
        match macros::expand(expr) {
            Ok(false) => {}
            Ok(true) => self.expanded_bytes += expr.to_string().len(),
            Err(why) => return ControlFlow::Break(why),
        }
        if self.expanded_bytes > MOST_BYTES {
            return ControlFlow::Break(
                "its calls are too many, or nest too deep; compute a part of it first".into(),
            );
        }
        if let Expr::Value(value) = expr
            && let Value::Number(number, _) = &value.value
            && !fits_decimal(number)
        {
            if !number.parse::<f64>().is_ok_and(f64::is_finite) {
                return ControlFlow::Break(format!(
                    "the number {number} is too large for any type"
                ));
            }
            *expr = Expr::Cast {
                kind: CastKind::Cast,
                expr: Box::new(Expr::value(Value::SingleQuotedString(number.clone()))),
                data_type: DataType::DoublePrecision,
                format: None,
            };
        }
        ControlFlow::Continue(())
    }
}

/// Makes a long chain of `OR` or `AND` a shallow tree, with its terms in the same order.
fn balance(expr: &mut Expr) {
    const LONG: usize = 32;
    let Expr::BinaryOp { op: op @ (BinaryOperator::Or | BinaryOperator::And), .. } = expr else {
        return;
    };
    let op = op.clone();
    let links = std::iter::successors(Some(&*expr), |link| match link {
        Expr::BinaryOp { left, op: other, .. } if *other == op => Some(left),
        _ => None,
    });
    if links.take(LONG).count() < LONG {
        return;
    }
    let (mut rest, mut terms) = (std::mem::replace(expr, Expr::value(Value::Null)), Vec::new());
    loop {
        match rest {
            Expr::BinaryOp { left, op: other, right } if other == op => {
                terms.push(*right);
                rest = *left;
            }
            first => break terms.push(first),
        }
    }
    *expr = tree(terms, &op);
}

/// `terms`, of which the last comes first, joined by `op`.
fn tree(mut terms: Vec<Expr>, op: &BinaryOperator) -> Expr {
    if terms.len() == 1 {
        return terms.remove(0);
    }
    let left = Box::new(tree(terms.split_off(terms.len() / 2), op));
    Expr::BinaryOp { left, op: op.clone(), right: Box::new(tree(terms, op)) }
}

/// Whether a decimal column could hold `number`. One that does not, such as `1e300`, is a float.
fn fits_decimal(number: &str) -> bool {
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let count = |digits: &str| digits.bytes().filter(u8::is_ascii_digit).count() as i64;
    exponent.parse::<i32>().map(i64::from).is_ok_and(|exponent| {
        let before = (count(whole.trim_start_matches('0')) + exponent).max(0);
        let after = (count(fraction) - exponent).max(0);
        before + after <= i64::from(DECIMAL128_MAX_PRECISION)
    })
}
