//! The functions that Weir adds to DataFusion's, and the page that lists them all.

mod json;
pub(crate) mod macros;
#[cfg(test)]
mod page;
mod text;

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{array::ArrayRef, datatypes::DataType};
use datafusion::{
    common::Result,
    logical_expr::{
        ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
        Volatility,
    },
};

pub use self::json::to_json;
use crate::function::on_arrays;

/// A function with code of its own.
#[derive(Debug)]
struct Function {
    /// A call, which begins with its name.
    usage: &'static str,
    #[cfg_attr(not(test), expect(dead_code, reason = "it is for the page"))]
    gives: &'static str,
    signature: Signature,
    returns: DataType,
    run: fn(&[ArrayRef]) -> Result<ArrayRef>,
}

fn all() -> Vec<Function> {
    json::functions().into_iter().chain(text::functions()).collect()
}

/// Every such function, for a session.
pub(crate) fn registered() -> impl Iterator<Item = Arc<ScalarUDF>> {
    all().into_iter().map(|function| Arc::new(ScalarUDF::new_from_impl(function)))
}

/// The signature of a function that takes any one of these lists of arguments.
fn takes(lists: &[&[DataType]]) -> Signature {
    let lists = lists.iter().map(|types| TypeSignature::Exact(types.to_vec()));
    Signature::one_of(lists.collect(), Volatility::Immutable)
}

fn name_in(usage: &str) -> &str {
    usage.split_once('(').map_or(usage, |(name, _)| name)
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.usage == other.usage
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.usage.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        name_in(self.usage)
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, self.run)
    }
}
