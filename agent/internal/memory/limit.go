package memory

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// MiB is the unit in which limits are thought of.
const MiB = 1 << 20

// unlimited is below what cgroup v1 shows for no limit, which depends on the page size.
const unlimited = 1 << 60

// limitVariable states a limit in MiB, for a process that has no cgroup or cannot see it.
const limitVariable = "TAILMOOR_MEMORY_LIMIT_MIB"

// AssumedLimit is what buffers are sized for where memory has no limit.
const AssumedLimit = 256 * MiB

// rereadInterval is how long a reading of the cgroup's limit is used.
const rereadInterval = time.Second

var ownCgroup = sync.OnceValue(func() *cgroup { return findCgroup(os.DirFS("/")) })

// StatedLimit returns limitVariable in bytes, or 0 if it is unset or wrong.
func StatedLimit() (int64, error) {
	text := strings.TrimSpace(os.Getenv(limitVariable))
	mebibytes, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s is %q; it must be a whole number of MiB, such as 256", limitVariable, text)
	}
	return int64(mebibytes) * MiB, nil
}

// Limit returns the lowest memory limit, in bytes, of limitVariable, the process's
// cgroup and those above it that it can see, or 0 for none. It follows a cgroup
// that is resized, and is cheap to call.
func Limit() int64 {
	stated, _ := StatedLimit()
	return lower(stated, ownCgroup().limit())
}

// lower returns the lower of two limits, of which 0 means none.
func lower(a, b int64) int64 {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// cgroup reads the limit of a process's cgroup, and of those above it.
type cgroup struct {
	root  fs.FS
	files []string

	mu     sync.Mutex
	readAt time.Time
	last   int64
}

func findCgroup(root fs.FS) *cgroup {
	// What cannot be read sets no limit, as on a system without cgroups.
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	mounts, _ := fs.ReadFile(root, "proc/self/mountinfo")
	c := &cgroup{root: root}
	for _, file := range limitFiles(string(groups), string(mounts)) {
		file = strings.TrimPrefix(file, "/")
		if _, err := fs.ReadFile(root, file); err == nil {
			c.files = append(c.files, file)
		}
	}
	return c
}

func (c *cgroup) limit() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) < rereadInterval {
		return c.last
	}
	c.readAt = time.Now()
	var lowest int64
	for _, file := range c.files {
		text, err := fs.ReadFile(c.root, file)
		if err != nil {
			// A process that is out of descriptors needs its limit more than ever.
			return c.last
		}
		bytes, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		if err == nil && bytes > 0 && bytes < unlimited {
			lowest = lower(lowest, bytes)
		}
	}
	c.last = lowest
	return lowest
}

// limitFiles lists the files that may hold a limit, given the text of
// /proc/self/cgroup and of /proc/self/mountinfo.
func limitFiles(groups, mounts string) (files []string) {
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount := strings.Fields(before)
		system := strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 {
			continue
		}
		var controller string
		var names []string
		switch {
		case system[0] == "cgroup2":
			names = []string{"memory.max", "memory.high"}
		case system[0] == "cgroup" && slices.Contains(strings.Split(system[2], ","), "memory"):
			controller = "memory"
			names = []string{"memory.limit_in_bytes"}
		default:
			continue
		}
		// A container without a cgroup namespace has its own group mounted as the top.
		top := strings.TrimSuffix(mount[3], "/")
		at := mount[4]
		below, inside := strings.CutPrefix(groupOf(groups, controller)+"/", top+"/")
		if !inside {
			below = ""
		}
		for dir := path.Clean("/" + below); ; dir = path.Dir(dir) {
			for _, name := range names {
				files = append(files, path.Join(at, dir, name))
			}
			if dir == "/" {
				break
			}
		}
	}
	return files
}

// groupOf returns the process's group under a v1 controller, or for "" under v2.
func groupOf(groups, controller string) string {
	for line := range strings.Lines(groups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), controller) {
			return fields[2]
		}
	}
	return ""
}
