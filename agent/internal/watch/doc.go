// Package watch tells when files may have changed, and reads them as one
// consistent set.
//
// It watches folders and not files, because a kubelet, an editor or certbot
// replaces a file rather than writing to it. A poll stands behind the events,
// so a lost one only delays a change. Callers compare the content.
package watch
