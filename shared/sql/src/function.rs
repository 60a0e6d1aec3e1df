//! Functions that Weir puts into a plan. No query can call them by name.

use std::{fmt::Debug, hash::Hash, sync::Arc};

use arrow::{array::ArrayRef, datatypes::DataType};
use datafusion::{
    common::{Result, ScalarValue},
    logical_expr::{
        ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    },
};

/// What a function does to its arguments, which are never cast on the way in.
pub(crate) trait Kernel: Debug + Eq + Hash + Send + Sync + Sized + 'static {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue>;

    /// The expression that runs this on `args`.
    fn call(self, args: Vec<Expr>, returns: DataType) -> Expr {
        let signature = Signature::variadic_any(Volatility::Immutable);
        let function = Function { name: self.name(), kernel: self, returns, signature };
        ScalarUDF::new_from_impl(function).call(args)
    }

    /// What `EXPLAIN` shows. DataFusion also names columns by it, so unlike kernels must differ.
    fn name(&self) -> String {
        format!("{self:?}")
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function<K> {
    name: String,
    kernel: K,
    returns: DataType,
    signature: Signature,
}

impl<K: Kernel> ScalarUDFImpl for Function<K> {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.kernel.run(call)
    }
}

/// Runs `work` on the arguments as arrays of one length. Constants give a constant.
pub(crate) fn on_arrays(
    args: &[ColumnarValue],
    work: impl FnOnce(&[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let result = work(&ColumnarValue::values_to_arrays(args)?)?;
    if args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_))) {
        return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
    }
    Ok(ColumnarValue::Array(result))
}

/// A cast that fails on a value that does not fit.
pub(crate) fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type() == to {
        return Ok(Arc::clone(values));
    }
    let strict = arrow::compute::CastOptions { safe: false, ..Default::default() };
    Ok(arrow::compute::cast_with_options(values, to, &strict)?)
}
