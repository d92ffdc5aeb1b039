// Package buffer lends out the buffers through which bodies and streams are copied.
package buffer
