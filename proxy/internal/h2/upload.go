package h2

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// upload lends a request's body to the library, which reads and closes it from
// goroutines that outlive the request. After Close they no longer reach it.
type upload struct {
	body          io.ReadCloser
	begun, closed atomic.Bool
	// reading is held during a Read. Only Close ever waits for it.
	reading sync.Mutex
	closing sync.Once
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	u.begun.Store(true)
	if u.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", upstream.ErrRequestBody, err)
	}
	return n, err
}

// Close leaves a body that was never read open, for another connection to take.
func (u *upload) Close() error {
	u.closing.Do(func() {
		u.closed.Store(true)
		if u.begun.Load() {
			u.body.Close()
			u.reading.Lock()
			defer u.reading.Unlock()
		}
	})
	return nil
}
