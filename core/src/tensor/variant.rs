//! Values of any Rust type inside a tensor.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use crate::{Error, Result, error};

type Object = Arc<dyn Any + Send + Sync>;

/// The element of a `variant` tensor: a value such as a list of tensors. The default holds nothing.
///
/// Clones share the value until one of them changes it.
#[derive(Clone, Default)]
pub struct Variant(Option<Object>);

impl Variant {
    /// A variant that holds `value`.
    pub fn new<T: Any + Clone + Send + Sync>(value: T) -> Variant {
        Variant(Some(Arc::new(value)))
    }

    /// Whether it holds anything.
    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    /// Whether it holds a `T`.
    pub fn is<T: Any>(&self) -> bool {
        self.0.as_deref().is_some_and(|object| object.is::<T>())
    }

    /// The value, which must be a `T`.
    #[inline]
    pub fn get<T: Any>(&self) -> Result<&T> {
        self.0.as_deref().and_then(|object| object.downcast_ref()).ok_or_else(not_a::<T>)
    }

    /// The value for changing, which is copied first if it is shared.
    #[inline]
    pub fn get_mut<T: Any + Clone + Send + Sync>(&mut self) -> Result<&mut T> {
        if self.is_shared() {
            *self = Variant::new(self.get::<T>()?.clone());
        }
        self.0.as_mut().and_then(Arc::get_mut).and_then(|object| object.downcast_mut()).ok_or_else(not_a::<T>)
    }

    /// Whether another variant shares the value, so that a change would first copy it.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.0.as_ref().is_some_and(|object| Arc::strong_count(object) > 1)
    }
}

#[cold]
fn not_a<T>() -> Error {
    let wanted = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
    error!(InvalidArgument, "the variant holds no {wanted}")
}

thread_local! {
    /// Present while a value is being dropped: the values inside it that are still to go.
    static DOOMED: RefCell<Option<Vec<Object>>> = const { RefCell::new(None) };
}

/// Variants nest to any depth, so the outermost one drops them all in a loop.
impl Drop for Variant {
    fn drop(&mut self) {
        let Some(object) = self.0.take_if(|object| Arc::strong_count(object) == 1) else { return };
        _ = DOOMED.try_with(|doomed| {
            if let Some(later) = &mut *doomed.borrow_mut() {
                return later.push(object);
            }
            doomed.replace(Some(Vec::new()));
            drop(object);
            std::iter::from_fn(|| doomed.borrow_mut().as_mut()?.pop()).for_each(drop);
            doomed.replace(None);
        });
    }
}

/// Whether the two share one value.
impl PartialEq for Variant {
    fn eq(&self, other: &Variant) -> bool {
        let address = |variant: &Variant| variant.0.as_ref().map(|object| Arc::as_ptr(object).addr());
        address(self) == address(other)
    }
}

impl fmt::Debug for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_set() { "<variant>" } else { "<empty variant>" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tensor;

    #[test]
    fn only_a_shared_value_is_copied() {
        let mut first = Variant::new(vec![1]);
        let address = first.get::<Vec<i32>>().unwrap().as_ptr();
        let mut second = first.clone();
        second.get_mut::<Vec<i32>>().unwrap().push(2);
        assert_eq!(first.get_mut::<Vec<i32>>().unwrap().as_ptr(), address);
        assert_eq!([&first, &second].map(|variant| variant.get::<Vec<i32>>().unwrap().len()), [1, 2]);
        assert!(first.get::<String>().is_err());
    }

    #[test]
    fn deep_nesting_is_dropped_without_recursion() {
        drop((0..200_000).fold(Tensor::from(0), |inner, _| Variant::new(inner).into()));
    }
}
