// Package coalescing gives the tsnet peers of tests the workaround in agent/internal/coalescing, which
// they can't import. Importing it is enough.
package coalescing

import _ "github.com/tailmoor/tailmoor/agent/internal/coalescing" // Its init installs the workaround.
