package memory

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"testing/fstest"
	"time"
)

func TestTheLimitIsTheLowestOfTheCgroupAndThoseAboveIt(t *testing.T) {
	const (
		v2     = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
		v1     = "31 25 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n32 25 0:28 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
		v1Pod  = "32 25 0:28 /kubepods/pod1/c1 /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
		hybrid = v1 + "33 25 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
	)
	type files = map[string]string
	for name, test := range map[string]struct {
		groups, mounts string
		files          files
		want           int64
	}{
		"v2 in a container":   {"0::/\n", v2, files{"memory.max": "1000\n", "memory.high": "max\n"}, 1000},
		"v2 with none":        {"0::/\n", v2, files{"memory.max": "max\n"}, 0},
		"v2 with a soft one":  {"0::/\n", v2, files{"memory.max": "1000\n", "memory.high": "800\n"}, 800},
		"v2 under systemd":    {"0::/a.slice/b.service\n", v2, files{"a.slice/memory.max": "500\n", "a.slice/b.service/memory.max": "900\n", "c.slice/memory.max": "1\n"}, 500},
		"v1 in a container":   {"4:memory:/kubepods/pod1/c1\n", v1Pod, files{"memory/memory.limit_in_bytes": "2000\n"}, 2000},
		"v1 in a namespace":   {"4:memory:/\n", v1Pod, files{"memory/memory.limit_in_bytes": "2000\n"}, 2000},
		"v1 with none":        {"4:memory:/\n", v1, files{"memory/memory.limit_in_bytes": "9223372036854771712\n"}, 0},
		"v1 beside v2":        {"5:cpu:/x\n4:memory:/a\n0::/\n", hybrid, files{"memory/a/memory.limit_in_bytes": "3000\n", "memory/x/memory.limit_in_bytes": "1\n"}, 3000},
		"without any cgroups": {},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(test.groups)}, "proc/self/mountinfo": {Data: []byte(test.mounts)}}
		for file, text := range test.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := limitIn(root); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestAStatedLimitIsAWholeNumberOfMiB(t *testing.T) {
	const padded = " 256\r\n"
	for text, want := range map[string]int64{"": 0, padded: 256 * MiB, "256Mi": -1, "-1": -1} {
		t.Setenv(limitVariable, text)
		if got, err := StatedLimit(); got != max(want, 0) || (err != nil) != (want < 0) {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func TestTheGoalLeavesRoomForGarbageAndForTheLimit(t *testing.T) {
	for name, test := range map[string]struct{ needed, scanned, limit, want int64 }{
		"idle":                  {45, 4, 0, usual / MiB},
		"packet buffers":        {100, 6, 256, 116},
		"many connections":      {300, 200, 0, 500},
		"near the limit":        {180, 100, 256, 224},
		"a small limit":         {45, 4, 96, 64},
		"no room to stay below": {60, 4, 64, 68},
	} {
		if got := goal(usage{test.needed * MiB, test.scanned * MiB}, test.limit*MiB) / MiB; got != test.want {
			t.Errorf("%s: got %d MiB, want %d", name, got, test.want)
		}
	}
}

func TestTheGoLimitFollowsWhatIsInUse(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	before := debug.SetMemoryLimit(-1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var wg sync.WaitGroup
	wg.Go(func() { Govern(ctx) })
	await := func(low, high int64) {
		t.Helper()
		for now := int64(-1); now < low || now > high; now = debug.SetMemoryLimit(-1) {
			if ctx.Err() != nil {
				t.Fatalf("the limit is %d, and not from %d to %d", now, low, high)
			}
			runtime.GC()
		}
	}
	await(1, usual)
	held := make([]byte, 2*usual)
	await(2*usual, math.MaxInt64-1)
	runtime.KeepAlive(held)
	await(1, usual+step)
	cancel()
	wg.Wait()
	if after := debug.SetMemoryLimit(-1); after != before {
		t.Errorf("the limit was %d and is left at %d", before, after)
	}
}

func TestGOMEMLIMITIsLeftAlone(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "1GiB")
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if Govern(ctx); ctx.Err() != nil {
		t.Error("the limit was governed")
	}
}
