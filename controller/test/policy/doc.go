// Package policy has the tests that hold controller/internal/policy to what Headscale accepts: the stand-in, or with
// HEADSCALE_BIN the real one.
package policy
