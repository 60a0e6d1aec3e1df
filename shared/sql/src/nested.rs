//! What SQL over arrays and structs needs: lambdas, the names of fields, and exact sums.

use std::{collections::HashMap, convert::Infallible, ops::ControlFlow, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, Decimal128Array},
    datatypes::{DataType, Decimal128Type},
};
use datafusion::{
    common::{DFSchema, Result, exec_datafusion_err, plan_err},
    logical_expr::{self, ColumnarValue, ExprSchemable, ScalarFunctionArgs},
    sql::sqlparser::{
        ast::{
            AccessExpr, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
            LambdaFunction, LambdaFunctionParameter, LambdaSyntax, OneOrManyWithParens, Subscript,
            Value, VisitMut, VisitorMut, visit_expressions_mut,
        },
        tokenizer::{Token, TokenWithSpan},
    },
};

use crate::function::{Kernel, cast, on_arrays};

/// The parser's dialect has no lambdas, and takes `->` for an operator that binds too closely. So
/// `, x ->` passes through it as the named argument `x =>`.
pub(crate) fn disguise_lambdas(tokens: &mut [TokenWithSpan]) {
    let is_space = |it: &&mut TokenWithSpan| matches!(it.token, Token::Whitespace(_));
    let mut tokens =
        Vec::from_iter(tokens.iter_mut().filter(|it| !is_space(it)).map(|it| &mut it.token));
    for at in 2..tokens.len() {
        if let [Token::Comma, Token::Word(_), arrow @ Token::Arrow] = &mut tokens[at - 2..=at] {
            **arrow = Token::RArrow;
        }
    }
}

/// Makes lambdas again of the arguments of `expr`, if it is a call that takes one.
pub(crate) fn restore_lambdas(expr: &mut Expr) {
    let Expr::Function(call) = expr else { return };
    let name = call.name.to_string().to_lowercase();
    let of_items =
        name.strip_prefix("array_").or_else(|| name.strip_prefix("list_")).or(Some(&name));
    let (Some("transform" | "filter" | "any_match" | "first"), FunctionArguments::List(list)) =
        (of_items, &mut call.args)
    else {
        return;
    };
    for arg in &mut list.args {
        if let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(body), .. } = arg {
            let parameter = LambdaFunctionParameter { name: name.clone(), data_type: None };
            *arg = FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Lambda(LambdaFunction {
                params: OneOrManyWithParens::One(parameter),
                body: std::mem::replace(body, Expr::value(Value::Null)).into(),
                syntax: LambdaSyntax::Arrow,
            })));
        }
    }
}

/// Spells `x.price` as `(x).price` in the body of a lambda of `x`, which DataFusion takes for a
/// column of a table `x`.
pub(crate) fn reach_into_parameters(lambda: &mut LambdaFunction) {
    let is_parameter = |name: &Ident| {
        lambda.params.iter().any(|it| it.name.value.eq_ignore_ascii_case(&name.value))
    };
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(&mut lambda.body, |expr| {
        let (root, steps) = match expr {
            Expr::CompoundIdentifier(path) if is_parameter(&path[0]) => {
                let steps =
                    path[1..].iter().map(|it| AccessExpr::Dot(Expr::Identifier(it.clone())));
                (path[0].clone(), steps.collect())
            }
            Expr::CompoundFieldAccess { root, access_chain }
                if let Expr::Identifier(root) = &**root
                    && is_parameter(root) =>
            {
                (root.clone(), std::mem::take(access_chain))
            }
            _ => return ControlFlow::Continue(()),
        };
        let root = Box::new(Expr::Nested(Expr::Identifier(root).into()));
        *expr = Expr::CompoundFieldAccess { root, access_chain: steps };
        ControlFlow::Continue(())
    });
}

/// Makes the `.price` of `lines[1].price` the text that DataFusion wants there.
pub(crate) fn quote_fields(expr: &mut Expr) {
    let Expr::CompoundFieldAccess { root, access_chain } = expr else { return };
    // Until then, the names may be those of a table and its column.
    let is_name =
        |it: &&mut AccessExpr| matches!((&**root, it), (Expr::Identifier(_), AccessExpr::Dot(_)));
    for access in access_chain.iter_mut().skip_while(is_name) {
        if let AccessExpr::Dot(Expr::Identifier(name)) = access {
            *access = step(name);
        }
    }
}

/// The step to a field. One after a dot is in lowercase, and can be respelled.
fn step(name: &Ident) -> AccessExpr {
    let text = |text| Expr::value(Value::SingleQuotedString(text));
    match name.quote_style {
        None => AccessExpr::Dot(text(name.value.to_lowercase())),
        Some(_) => AccessExpr::Subscript(Subscript::Index { index: text(name.value.clone()) }),
    }
}

/// Gives the fields that `expr` names without quotes the spelling that `declared` knows.
pub fn respell_fields<'a>(expr: &mut Expr, declared: impl Fn(&str) -> Option<&'a str>) {
    let Expr::CompoundFieldAccess { access_chain, .. } = expr else { return };
    for access in access_chain {
        if let AccessExpr::Dot(Expr::Value(text)) = access
            && let Value::SingleQuotedString(name) = &mut text.value
            && let Some(declared) = declared(name)
        {
            *name = declared.to_owned();
        }
    }
}

/// The name of every field of every struct in `data_type`.
pub fn field_names(data_type: &DataType) -> Vec<&str> {
    match data_type {
        DataType::Struct(fields) => {
            let names =
                fields.iter().map(|it| [vec![it.name().as_str()], field_names(it.data_type())]);
            names.flatten().flatten().collect()
        }
        DataType::List(item) | DataType::Map(item, _) => field_names(item.data_type()),
        _ => Vec::new(),
    }
}

/// Makes each step into a struct a text, spelled as the columns of these `types` have it. Any
/// name that is left in `sql` is then that of a column, or of a lambda's parameter.
pub fn spell_fields(sql: &mut Expr, types: impl Iterator<Item = DataType>) {
    let types = Vec::from_iter(types);
    let names = types.iter().flat_map(field_names).map(|name| (name.to_lowercase(), name));
    let ControlFlow::Continue(()) = sql.visit(&mut Fields(names.collect()));
}

struct Fields<'a>(HashMap<String, &'a str>);

impl VisitorMut for Fields<'_> {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::CompoundIdentifier(path)
                if self.0.contains_key(&path[1].value.to_lowercase()) =>
            {
                let root = Box::new(Expr::Identifier(path[0].clone()));
                *expr = Expr::CompoundFieldAccess {
                    root,
                    access_chain: path[1..].iter().map(step).collect(),
                };
            }
            Expr::CompoundFieldAccess { access_chain, .. } => {
                for access in access_chain {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                        *access = step(name);
                    }
                }
            }
            _ => {}
        }
        respell_fields(expr, |name| self.0.get(name).copied());
        ControlFlow::Continue(())
    }
}

/// The top node of `expr`, planned again if it is arithmetic on an array of exact numbers, which
/// DataFusion would make floats of.
pub(crate) fn plan(expr: logical_expr::Expr, schema: &DFSchema) -> Result<logical_expr::Expr> {
    const IN_FLOATS: [&str; 6] =
        ["array_sum", "array_avg", "array_product", "array_add", "array_subtract", "array_scale"];
    let logical_expr::Expr::ScalarFunction(call) = &expr else { return Ok(expr) };
    let Some(first) = call.args.first().filter(|_| IN_FLOATS.contains(&call.name())) else {
        return Ok(expr);
    };
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) =
        first.get_type(schema)?
    else {
        return Ok(expr);
    };
    Ok(match (call.name(), item.data_type()) {
        ("array_sum", &DataType::Decimal128(_, scale)) => {
            Sum(scale).call(call.args.clone(), DataType::Decimal128(38, scale))
        }
        ("array_sum", whole) if whole.is_integer() => logical_expr::cast(
            Sum(0).call(call.args.clone(), DataType::Decimal128(38, 0)),
            DataType::Int64,
        ),
        (name, exact) if exact.is_integer() || exact.is_decimal() => {
            return plan_err!("{name}() works in floats; CAST the array to DOUBLE[] first");
        }
        _ => expr,
    })
}

/// The sum of an array's items, with this many digits after the point. It is null if all are.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Sum(i8);

impl Kernel for Sum {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |args| {
            let lists =
                cast(&args[0], &DataType::new_list(DataType::Decimal128(38, self.0), true))?;
            let too_large = || exec_datafusion_err!("array_sum() does not fit in 38 digits");
            let sum = |items: Option<ArrayRef>| {
                let Some(items) = items else { return Ok(None) };
                arrow::compute::sum_checked(items.as_primitive::<Decimal128Type>())
                    .map_err(|_| too_large())
            };
            let sums =
                lists.as_list::<i32>().iter().map(sum).collect::<Result<Decimal128Array>>()?;
            let sums = sums.with_precision_and_scale(38, self.0)?;
            sums.validate_decimal_precision(38).map_err(|_| too_large())?;
            Ok(Arc::new(sums))
        })
    }
}
