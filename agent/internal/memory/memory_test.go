package memory

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

// rootWith lays out a process's view of cgroups. files are below /sys/fs/cgroup.
func rootWith(groups, mounts string, files map[string]string) fstest.MapFS {
	root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(groups)}, "proc/self/mountinfo": {Data: []byte(mounts)}}
	for file, text := range files {
		root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
	}
	return root
}

func TestTheLimitIsTheLowestOfTheCgroupAndThoseAboveIt(t *testing.T) {
	const (
		v2 = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
		v1 = "31 25 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n" +
			"32 25 0:28 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
		v1Pod  = "32 25 0:28 /kubepods/pod1/c1 /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
		hybrid = v1 + "33 25 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
	)
	type files = map[string]string
	for name, test := range map[string]struct {
		groups, mounts string
		files          files
		want           int64
	}{
		"v2 in a container":  {"0::/\n", v2, files{"memory.max": "1000\n", "memory.high": "max\n"}, 1000},
		"v2 with none":       {"0::/\n", v2, files{"memory.max": "max\n"}, 0},
		"v2 with a soft one": {"0::/\n", v2, files{"memory.max": "1000\n", "memory.high": "800\n"}, 800},
		"v2 under systemd": {
			"0::/a.slice/b.service\n", v2,
			files{"a.slice/memory.max": "500\n", "a.slice/b.service/memory.max": "900\n", "c.slice/memory.max": "1\n"},
			500,
		},
		"v1 in a container": {
			"4:memory:/kubepods/pod1/c1\n", v1Pod, files{"memory/memory.limit_in_bytes": "2000\n"}, 2000,
		},
		"v1 in a namespace": {"4:memory:/\n", v1Pod, files{"memory/memory.limit_in_bytes": "2000\n"}, 2000},
		"v1 with none":      {"4:memory:/\n", v1, files{"memory/memory.limit_in_bytes": "9223372036854771712\n"}, 0},
		"v1 beside v2": {
			"5:cpu:/x\n4:memory:/a\n0::/\n", hybrid,
			files{"memory/a/memory.limit_in_bytes": "3000\n", "memory/x/memory.limit_in_bytes": "1\n"}, 3000,
		},
		"without any cgroups": {},
	} {
		if got := findCgroup(rootWith(test.groups, test.mounts, test.files)).limit(); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

// The examples in docs/guides/standalone-agent.md ask for 256 MiB, with MemoryMax and with --memory.
func TestTheManualsLimitsAreFoundInEachLayout(t *testing.T) {
	const (
		set, noneV1 = "268435456\n", "9223372036854771712\n"
		unit, scope = "system.slice/tailmoor.service", "system.slice/docker-0a1b.scope"
		v2          = "35 24 0:30 / /sys/fs/cgroup rw,nosuid,nodev,noexec,relatime shared:9 master:2 " +
			"- cgroup2 cgroup2 rw,nsdelegate,memory_recursiveprot\n"
		v1 = "33 24 0:28 / /sys/fs/cgroup ro,nosuid shared:9 - tmpfs tmpfs ro,mode=755\n" +
			"34 33 0:29 / /sys/fs/cgroup/unified rw,nosuid shared:10 - cgroup2 cgroup2 rw,nsdelegate\n" +
			"35 33 0:30 / /sys/fs/cgroup/systemd rw,nosuid shared:11 - cgroup cgroup rw,xattr,name=systemd\n" +
			"40 33 0:35 / /sys/fs/cgroup/memory rw,nosuid shared:17 - cgroup cgroup rw,memory\n"
		v1Docker = "712 704 0:35 /docker/0a1b /sys/fs/cgroup/memory ro,nosuid master:17 - cgroup cgroup rw,memory\n"
		// A template's instance lies in a slice whose name systemd has escaped.
		instance = `system.slice/system-tailmoor\x2dagent.slice/tailmoor-agent@web.service`
	)
	type files = map[string]string
	for name, layout := range map[string]struct {
		groups, mounts string
		files          files
	}{
		"systemd, v2": {"0::/" + unit + "\n", v2, files{
			unit + "/memory.max": set, unit + "/memory.high": "max\n", "system.slice/memory.max": "max\n",
		}},
		"systemd, v2, from a template": {"0::/" + instance + "\n", v2, files{instance + "/memory.max": set}},
		"systemd, v1": {"7:memory:/" + unit + "\n1:name=systemd:/" + unit + "\n0::/" + unit + "\n", v1, files{
			"memory/" + unit + "/memory.limit_in_bytes": set, "memory/system.slice/memory.limit_in_bytes": noneV1,
			"memory/memory.limit_in_bytes": noneV1,
		}},
		"Docker, v2": {
			"0::/\n", v2, files{"memory.max": set, "memory.high": "max\n", "memory.swap.max": "0\n"},
		},
		"Docker, v2, --cgroupns host": {
			"0::/" + scope + "\n", v2, files{scope + "/memory.max": set, "system.slice/memory.max": "max\n"},
		},
		"Docker, v1": {"7:memory:/docker/0a1b\n0::/system.slice/containerd.service\n", v1Docker, files{
			"memory/memory.limit_in_bytes": set, "memory/memory.memsw.limit_in_bytes": "536870912\n",
		}},
	} {
		if got := findCgroup(rootWith(layout.groups, layout.mounts, layout.files)).limit(); got != 256*MiB {
			t.Errorf("%s: got %d", name, got)
		}
	}
}

func TestALimitThatIsResizedIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const file = "sys/fs/cgroup/memory.max"
		root := rootWith("0::/\n", "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
			map[string]string{"memory.max": "max\n"})
		group := findCgroup(root)
		for _, next := range []struct {
			text string
			want int64
		}{{"1000\n", 1000}, {"4000\n", 4000}, {"max\n", 0}, {"500\n", 500}} {
			root[file].Data = []byte(next.text)
			time.Sleep(rereadInterval)
			if got := group.limit(); got != next.want {
				t.Errorf("with %q the limit is %d", next.text, got)
			}
		}
		delete(root, file)
		time.Sleep(rereadInterval)
		if got := group.limit(); got != 500 {
			t.Errorf("after a failed read the limit is %d, and not the last one", got)
		}
	})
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
		found := usage{needed: test.needed * MiB, scanned: test.scanned * MiB}
		if got := goal(found, test.limit*MiB) / MiB; got != test.want {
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
	wg.Go(func() { Govern(ctx, Limit) })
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
	Govern(ctx, Limit)
	if ctx.Err() != nil {
		t.Error("the limit was governed")
	}
}

func TestOnlyAnIdleAgentGivesBackSpareMemory(t *testing.T) {
	collected := usage{needed: 40 * MiB}
	for name, c := range map[string]struct {
		held, perTick int64
		want          int
	}{
		"idle, with garbage": {held: 90 * MiB, perTick: MiB / 2, want: 3},
		"idle, without":      {held: 42 * MiB, perTick: MiB / 2},
		"busy":               {held: 90 * MiB, perTick: 10 * MiB},
	} {
		var idle idleness
		got := 0
		for tick := range int64(3 * idleTicks) {
			if idle.hasSpare(usage{held: c.held, allocated: tick * c.perTick}, collected) {
				got++
			}
		}
		if got != c.want {
			t.Errorf("%s: it gave memory back %d times, want %d", name, got, c.want)
		}
	}
}
