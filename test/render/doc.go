// Package render has the tests that run `controller render` as users do: the real binary, on files.
package render
