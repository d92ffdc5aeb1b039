// Package pki is a throwaway certificate authority for tests and the demo.
//
// Its keys live in memory and protect nothing. The functions return no error:
// they can fail only on arguments that are a mistake in the calling code, and
// then they panic.
package pki
