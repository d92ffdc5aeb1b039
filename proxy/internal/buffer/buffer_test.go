package buffer

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAStreamThatIsFastAtBothEndsGetsAHugeBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := Get()
		for i, round := range []struct {
			read int
			took time.Duration
			want int
		}{
			{100, 0, smallSize},
			{smallSize, 0, largeSize},
			{largeSize, time.Second, largeSize},
			{smallSize, 0, largeSize},
			{largeSize, time.Millisecond, hugeSize},
			{hugeSize, time.Millisecond, hugeSize},
			{hugeSize, time.Second, largeSize},
			{100, 0, smallSize},
		} {
			time.Sleep(round.took)
			b = b.Next(round.read)
			if len(b.Bytes) != round.want {
				t.Errorf("after round %d the buffer has %d bytes, want %d", i, len(b.Bytes), round.want)
			}
		}
	})
}
