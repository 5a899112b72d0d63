package rpc

import (
	"encoding/json"
	"testing"
)

type sharedReply struct{ Text *string }

func (sharedReply) Shared() {}

func TestASharedReplyIsEncodedOnce(t *testing.T) {
	t.Parallel()
	calls := 0
	encoding := NewEncoding(func(reply any) ([]byte, error) {
		calls++
		return json.Marshal(reply)
	})
	first, second, list := sharedReply{new("a")}, sharedReply{new("b")}, []string{"c"}
	for i, step := range []struct {
		reply any
		want  string
		calls int
	}{
		{first, `{"Text":"a"}`, 1}, {second, `{"Text":"b"}`, 2}, {first, `{"Text":"a"}`, 2}, {list, `["c"]`, 3}, {list, `["c"]`, 4},
	} {
		if data, err := encoding.Of(step.reply); err != nil || string(data) != step.want || calls != step.calls {
			t.Errorf("step %d: got %s and %v after %d calls, want %s after %d", i, data, err, calls, step.want, step.calls)
		}
	}
}
