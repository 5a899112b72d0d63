package rpc

import (
	"encoding/json"

	"k8s.io/utils/lru"
)

// Shared is a reply that many streams send alike. It must be comparable, and what it points to must never change.
type Shared interface{ Shared() }

// Encoding turns replies into bytes, and does that once for a Shared one. It is safe for concurrent use.
type Encoding struct {
	encode func(any) ([]byte, error)
	recent *lru.Cache
}

// JSON is the encoding of the REST API.
var JSON = NewEncoding(json.Marshal)

// NewEncoding keeps enough replies for what changes while a stream rests between two pushes.
func NewEncoding(encode func(any) ([]byte, error)) *Encoding {
	return &Encoding{encode: encode, recent: lru.New(64)}
}

// Of encodes a reply. The caller must not change the result of a Shared one.
func (e *Encoding) Of(reply any) ([]byte, error) {
	if _, shared := reply.(Shared); !shared {
		return e.encode(reply)
	}
	if data, ok := e.recent.Get(reply); ok {
		return data.([]byte), nil
	}
	data, err := e.encode(reply)
	if err == nil {
		e.recent.Add(reply, data)
	}
	return data, err
}
