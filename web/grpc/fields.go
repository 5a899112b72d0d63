package grpc

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// field is one of a struct that has a number.
type field struct {
	number protowire.Number
	name   string
	index  []int
	// always marks a field that is sent even when it is zero, as it is in JSON.
	always bool
	// shape, if set, is the struct that each of its values is on the wire. It has the same JSON.
	shape reflect.Type
}

var knownFields sync.Map

// fieldsOf goes by the tag pb, or for Kubernetes' types by their tag protobuf.
// The fields of an embedded struct that has no number are the outer one's.
func fieldsOf(t reflect.Type) []field {
	if known, ok := knownFields.Load(t); ok {
		fields, _ := known.([]field)
		return fields
	}
	var fields []field
	for f := range t.Fields() {
		tag := f.Tag.Get("pb")
		if parts := strings.Split(f.Tag.Get("protobuf"), ","); isKubernetes(t) && len(parts) > 1 {
			tag = parts[1]
		}
		number, err := strconv.ParseInt(tag, 10, 32)
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case err == nil:
			name = cmp.Or(strings.Trim(name, "-"), strings.ToLower(f.Name[:1])+f.Name[1:])
			fields = append(fields, field{protowire.Number(number), name, f.Index, !strings.Contains(options, "omit"), shapes[fieldName{t, f.Name}]})
		case f.Anonymous && f.Type.Kind() == reflect.Struct && !isKubernetes(f.Type):
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		}
	}
	knownFields.Store(t, fields)
	return fields
}

func isKubernetes(t reflect.Type) bool { return strings.HasPrefix(t.PkgPath(), "k8s.io/") }

// kubernetesMessage is a pointer to one of Kubernetes' types, which marshal themselves.
type kubernetesMessage interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// timestamp is a time on the wire.
type timestamp struct {
	Seconds int64 `json:"seconds,omitempty" pb:"1"`
	Nanos   int32 `json:"nanos,omitempty" pb:"2"`
}

func isTime(t reflect.Type) bool {
	return t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[metav1.Time]()
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// entryOf is the message that each pair of a map is.
func entryOf(t reflect.Type) reflect.Type {
	return reflect.StructOf([]reflect.StructField{
		{Name: "Key", Type: t.Key(), Tag: `pb:"1"`}, {Name: "Value", Type: t.Elem(), Tag: `pb:"2"`},
	})
}

// reshape copies a value into one of another type, by its JSON. A part that does not fit is left out.
func reshape(from, into reflect.Value) error {
	data, err := json.Marshal(from.Interface())
	if err == nil {
		err = json.Unmarshal(data, into.Addr().Interface())
	}
	if _, misfit := errors.AsType[*json.UnmarshalTypeError](err); misfit {
		return nil
	}
	return err
}
