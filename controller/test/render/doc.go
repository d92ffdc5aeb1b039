// Package render has the tests that run `controller render` as users do: the real binary, on files.
//
// It also has the golden files of the translation. To add a case, put a manifest in testdata/cases, run
//
//	go test ./controller/test/render -run Golden -update
//
// and read the .golden file that appears next to it.
package render
