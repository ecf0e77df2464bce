//! Ends a connection whose request head is slow, or that lies idle.
//!
//! hyper has one timeout for both. But a head must come quickly, while an idle connection must outlast a load
//! balancer's, or the balancer sends requests into connections that are just closing.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

const IDLE_TIME: Duration = Duration::from_mins(2);

const READING_HEAD: u8 = 0;
const SERVING: u8 = 1;
const IDLE: u8 = 2;
const TOO_SLOW: u8 = 3;

#[derive(Clone)]
pub struct Phase(Arc<AtomicU8>);

/// While this lives, the request's own limits apply instead.
pub struct Serving(Phase);

impl Phase {
    pub fn serve(&self) -> Serving {
        self.0.store(SERVING, Relaxed);
        Serving(self.clone())
    }

    pub fn was_too_slow(&self) -> bool {
        self.0.load(Relaxed) == TOO_SLOW
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.0.store(IDLE, Relaxed);
    }
}

pub struct TimedSocket<'a, S> {
    socket: &'a mut S,
    phase: Phase,
    header_timeout: Duration,
    /// When the head began, or the last byte was written.
    since: Instant,
    /// May ring early. It is moved only then, so a busy connection hardly touches the timer.
    alarm: Pin<Box<Sleep>>,
}

impl<'a, S> TimedSocket<'a, S> {
    pub fn new(socket: &'a mut S, header_timeout: Duration) -> (Self, Phase) {
        let phase = Phase(Arc::new(AtomicU8::new(READING_HEAD)));
        (
            Self {
                socket,
                phase: phase.clone(),
                header_timeout,
                since: Instant::now(),
                alarm: Box::pin(sleep(header_timeout)),
            },
            phase,
        )
    }

    /// Waits for the socket, until the phase's time is up.
    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        let phase = self.phase.0.load(Relaxed);
        let deadline = self.since + if phase == READING_HEAD { self.header_timeout } else { IDLE_TIME };
        if phase == READING_HEAD && deadline < self.alarm.deadline() {
            self.alarm.as_mut().reset(deadline);
        }
        loop {
            ready!(self.alarm.as_mut().poll(context));
            let now = Instant::now();
            if phase != SERVING && deadline <= now {
                let _ = self.phase.0.compare_exchange(READING_HEAD, TOO_SLOW, Relaxed, Relaxed);
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            self.alarm.as_mut().reset(if phase == SERVING { now + IDLE_TIME } else { deadline });
        }
    }

    fn note_write(&mut self, context: &mut Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_pending() {
            return self.wait(context);
        }
        self.since = Instant::now();
        written
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for TimedSocket<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut *self.socket).poll_read(context, buffer);
        if read.is_pending() {
            return self.wait(context);
        }
        if self.phase.0.compare_exchange(IDLE, READING_HEAD, Relaxed, Relaxed).is_ok() {
            self.since = Instant::now();
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for TimedSocket<'_, S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.socket).poll_write(context, bytes);
        self.note_write(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.socket).poll_write_vectored(context, slices);
        self.note_write(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_flush(context)
    }

    /// Left to the socket's owner, who may still have a refusal to write.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
