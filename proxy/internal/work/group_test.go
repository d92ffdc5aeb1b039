package work

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCutEndsEachPieceOfWorkOnceAndOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGroup()
		var ending, ended atomic.Int32
		end := func(cause error) {
			if ending.Add(1) > 1 || !errors.Is(cause, ErrShutDown) {
				t.Errorf("%d are ending, with the cause %v", ending.Load(), cause)
			}
			time.Sleep(time.Millisecond)
			ending.Add(-1)
			ended.Add(1)
		}
		for range 10 {
			defer g.OnCut(end)()
		}
		g.OnCut(end)()
		g.Cut()
		g.Cut()
		g.OnCut(end)
		time.Sleep(time.Second)
		if ended.Load() != 11 {
			t.Errorf("%d have ended, want ten and the one that came late", ended.Load())
		}
	})
}
