package api

import (
	"bytes"
	"encoding/json"
)

// JSON is a value whose shape the schema leaves open.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type JSON struct {
	Raw []byte `json:"-" pb:"1"`
}

// MarshalJSON returns the value as it was read.
func (j JSON) MarshalJSON() ([]byte, error) { return json.RawMessage(j.Raw).MarshalJSON() }

// UnmarshalJSON keeps a copy of data.
func (j *JSON) UnmarshalJSON(data []byte) error {
	j.Raw = bytes.Clone(data)
	return nil
}
