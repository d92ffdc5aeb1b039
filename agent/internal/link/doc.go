// Package link carries packets between gVisor's network stack and WireGuard, in batches.
//
// tsnet takes each outgoing packet through two goroutines and a system call of its own, and
// allocates for each incoming one. A [Link] stands between the two libraries instead:
//
//   - Packets that are ready together are encrypted and sent together. None waits for another.
//   - Segments of one size are put in a row, so that the kernel can send them as one.
//   - The acknowledgement of a short request rides on its answer, if that comes soon.
//   - TCP segments that arrive in a row are joined before the stack sees them.
//
// Every incoming packet still passes tsnet's packet filter.
package link
