package saga

import (
	"bytes"
	"sync"

	"github.com/goccy/go-json"
)

// lines is JSON values, one to a line. Sent to PostgreSQL as one text, they are
// copied far fewer times on the way than as the elements of an array.
type lines struct {
	buffer *bytes.Buffer
	writer *json.Encoder
}

var lineBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (l *lines) encoder() *json.Encoder {
	if l.writer == nil {
		l.buffer, _ = lineBuffers.Get().(*bytes.Buffer)
		l.writer = json.NewEncoder(l.buffer)
		l.writer.SetEscapeHTML(false)
	}
	return l.writer
}

// text returns the lines, without the last line break. It is good until release.
func (l *lines) text() []byte {
	if l.buffer == nil {
		return nil
	}
	return bytes.TrimSuffix(l.buffer.Bytes(), []byte("\n"))
}

func (l *lines) release() {
	if l.buffer != nil {
		l.buffer.Reset()
		lineBuffers.Put(l.buffer)
	}
}
