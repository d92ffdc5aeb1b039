// Package health logs when a backend starts and stops failing, rather than each failure.
package health
