//go:build e2e

package cluster_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailmoor/tailmoor/test/cluster"
)

// Stock tsnet takes several times the chart's limit for either transfer.
func TestABulkTransferFitsInTheDefaultMemoryLimit(t *testing.T) {
	t.Parallel()
	s := openShop(t, ownCertificate, exposes(plainWeb, rawPort))
	before := s.pod(t)
	limit := before.Spec.Containers[0].Resources.Limits.Memory()
	if limit.IsZero() {
		t.Fatal("the agent has no memory limit")
	}
	const total = 192 << 20
	for _, streams := range []int{1, 16} {
		var group errgroup.Group
		for range streams {
			conn := awaitEcho(t, s.peer, "tcp", net.JoinHostPort(s.address(t), "5432"))
			group.Go(func() error { return echoInBulk(conn, total/streams) })
		}
		check(t, group.Wait())
	}
	wantSamePod(t, before, s.pod(t))
	t.Logf("measured: %d MiB each way, twice, under a limit of %s", total>>20, limit)
}

// echoInBulk lets every buffer on the way fill before it reads what comes back.
func echoInBulk(conn net.Conn, size int) error {
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(2 * cluster.Patience)); err != nil {
		return err
	}
	block := bytes.Repeat([]byte("0123456789abcdef"), 8<<10)
	var group errgroup.Group
	group.Go(func() (err error) {
		for sent := 0; sent < size && err == nil; sent += len(block) {
			_, err = conn.Write(block)
		}
		return err
	})
	group.Go(func() error {
		time.Sleep(time.Second)
		for got, back := 0, make([]byte, len(block)); got < size; got += len(block) {
			if _, err := io.ReadFull(conn, back); err != nil {
				return fmt.Errorf("after %d bytes: %w", got, err)
			} else if !bytes.Equal(back, block) {
				return fmt.Errorf("wrong data after %d bytes", got)
			}
		}
		return nil
	})
	return group.Wait()
}
