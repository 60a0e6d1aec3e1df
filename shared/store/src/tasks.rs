//! Ways to do several things at once.

use std::sync::LazyLock;

use futures::{
    FutureExt, Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    runtime::{Builder, Runtime},
    task::JoinError,
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use weir_sql::STACK_BYTES;

use crate::{CONCURRENT_REQUESTS, Error, Result, cores};

/// More threads would be no quicker, and the allocator keeps some megabytes for each.
static COMPUTING: LazyLock<ThreadPool> = LazyLock::new(|| ThreadPool::new(cores()));

/// A bounded number of threads, which begin as they are needed.
pub(crate) struct ThreadPool(Runtime);

impl ThreadPool {
    pub(crate) fn new(threads: usize) -> Self {
        let mut builder = Builder::new_current_thread();
        let pool = builder.max_blocking_threads(threads).thread_stack_size(STACK_BYTES).build();
        Self(pool.expect("a runtime without drivers asks nothing of the system"))
    }

    /// Does `work` once a thread is free. Work that has not begun goes with its caller.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        AbortOnDropHandle::new(self.0.spawn_blocking(work)).await
    }
}

/// Runs `request` on every item, several at a time, and gives the results in the items' order.
pub async fn each<T, R, F>(
    items: impl IntoIterator<Item = T>,
    request: impl FnMut(T) -> F,
) -> Result<Vec<R>>
where
    F: Future<Output = Result<R>>,
{
    let requests: Vec<F> = items.into_iter().map(request).collect();
    stream::iter(requests).buffered(CONCURRENT_REQUESTS).try_collect().await
}

/// The results of `requests` in order, of which up to `count` are under way at a time.
///
/// They go on while the caller works on an earlier result. One that stood still would time out.
pub fn ahead<T: Send + 'static>(
    count: usize,
    requests: impl Iterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> impl Stream<Item = Result<T>> {
    let tasks = requests.map(|it| AbortOnDropHandle::new(tokio::spawn(it.in_current_span())));
    stream::iter(tasks.map(|task| task.map(|ended| ended.map_err(Error::internal)?)))
        .buffered(count)
}

/// `items`, each of which is made while the caller works on the one before.
pub fn prefetched<T: Send + 'static>(
    items: BoxStream<'static, Result<T>>,
) -> BoxStream<'static, Result<T>> {
    let fetch = |items: BoxStream<'static, _>| {
        AbortOnDropHandle::new(tokio::spawn(StreamExt::into_future(items).in_current_span()))
    };
    let rest = move |coming: AbortOnDropHandle<(Option<Result<T>>, _)>| async move {
        let (item, rest) = coming.await.map_err(Error::internal)?;
        Ok(item.transpose()?.map(|item| (item, fetch(rest))))
    };
    stream::once(async move { stream::try_unfold(fetch(items), rest) }).flatten().boxed()
}

thread_local!(static ON_THIS_THREAD: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// From now on, has [`blocking`] and [`computing`] do this thread's work in place.
///
/// For simulations, in which nothing may depend on which of two threads is quicker.
pub fn compute_on_this_thread() {
    ON_THIS_THREAD.set(true);
}

/// Runs work that may wait or take long on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if ON_THIS_THREAD.get() {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

/// Runs work that is soon done and waits for nothing, once a core is free.
pub async fn computing<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if ON_THIS_THREAD.get() {
        return work();
    }
    COMPUTING.run(work).await.map_err(Error::internal)?
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, thread, time::Duration};

    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test]
    async fn any_amount_of_computing_takes_a_thread_for_each_core() {
        let work = || {
            std::hint::black_box(blake3::hash(&[0; 1 << 18]));
            Ok(thread::current().id())
        };
        let threads = futures::future::try_join_all((0..1_000).map(|_| computing(work))).await;
        assert!(HashSet::<_>::from_iter(threads.unwrap()).len() <= cores());
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_goes_on_while_an_earlier_result_is_worked_on() {
        let start = Instant::now();
        let request = move |seconds| async move {
            sleep(Duration::from_secs(seconds)).await;
            Ok(start.elapsed().as_secs())
        };
        let mut ends = ahead(2, [1, 2].into_iter().map(request));
        assert_eq!(ends.try_next().await.unwrap(), Some(1));
        sleep(Duration::from_secs(60)).await;
        assert_eq!(ends.try_next().await.unwrap(), Some(2));
    }
}
