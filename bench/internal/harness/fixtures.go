//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
)

// fixtures lets a suite use what the tests set their stage with. It has only the methods that those call.
type fixtures struct {
	testing.TB
	ctx      context.Context
	dir      string
	cleanups []func()
	failed   bool
}

// fatal is the panic with which a failure leaves a suite.
type fatal struct{ error }

// run calls suite, and then the cleanups.
func (f *fixtures) run(suite func()) (err error) {
	defer func() {
		for _, cleanup := range slices.Backward(f.cleanups) {
			cleanup()
		}
	}()
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case fatal:
			f.failed = true
			err = cause.error
		default:
			panic(cause)
		}
	}()
	suite()
	return nil
}

func (*fixtures) Helper() {}

func (f *fixtures) Context() context.Context { return f.ctx }

func (f *fixtures) Cleanup(cleanup func()) { f.cleanups = append(f.cleanups, cleanup) }

func (f *fixtures) Failed() bool { return f.failed }

func (*fixtures) Fatal(args ...any) { panic(fatal{errors.New(fmt.Sprint(args...))}) }

func (*fixtures) Fatalf(format string, args ...any) { panic(fatal{fmt.Errorf(format, args...)}) }

func (*fixtures) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (f *fixtures) Errorf(format string, args ...any) { f.Logf(format, args...) }

func (f *fixtures) TempDir() string { return Must(os.MkdirTemp(f.dir, "")) }

// Check ends the suite if there is an error. Only the suite's own goroutine may call it.
func Check(err error) {
	if err != nil {
		panic(fatal{err})
	}
}

// Must is [Check] for a call that has a result.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}
