// Package baseline is the proxy that a careful user of the standard library would write.
package baseline
