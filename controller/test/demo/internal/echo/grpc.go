package echo

import (
	"io"
	"net/http"
)

// returnMessages answers any gRPC method with the caller's own messages, each as it comes.
func returnMessages(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
	stream := flusher{w}
	if _, err := stream.Write(nil); err != nil {
		return
	}
	if _, err := io.Copy(stream, r.Body); err == nil {
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}
}

type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}
