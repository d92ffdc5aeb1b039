package link

import "golang.org/x/net/ipv6"

// Batcher sends and receives datagrams of either IP version, as an [ipv6.PacketConn] does.
type Batcher interface {
	ReadBatch(messages []ipv6.Message, flags int) (int, error)
	WriteBatch(messages []ipv6.Message, flags int) (int, error)
}
