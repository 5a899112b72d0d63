package grpc

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Marshal writes a struct, or a pointer to one, as protobuf.
func Marshal(message any) ([]byte, error) {
	return appendMessage(nil, reflect.Indirect(reflect.ValueOf(message)))
}

func appendMessage(out []byte, v reflect.Value) (_ []byte, err error) {
	if at, ok := reflect.TypeAssert[time.Time](v); ok && at.IsZero() {
		return out, nil
	} else if ok {
		v = reflect.ValueOf(timestamp{at.Unix(), int32(at.Nanosecond())})
	}
	if isKubernetes(v.Type()) {
		pointer := reflect.New(v.Type())
		pointer.Elem().Set(v)
		own, _ := reflect.TypeAssert[kubernetesMessage](pointer)
		data, err := own.Marshal()
		return append(out, data...), err
	}
	for _, f := range fieldsOf(v.Type()) {
		if value := v.FieldByIndex(f.index); err == nil && (f.always || !value.IsZero()) {
			out, err = f.appendAll(out, value)
		}
	}
	return out, err
}

// appendAll writes a field once for each value that it has.
func (f field) appendAll(out []byte, v reflect.Value) (_ []byte, err error) {
	switch {
	case v.Kind() == reflect.Slice && !isBytes(v.Type()):
		for i := 0; i < v.Len() && err == nil; i++ {
			out, err = f.appendOne(out, v.Index(i))
		}
	case v.Kind() == reflect.Map:
		entry, keys := reflect.New(entryOf(v.Type())).Elem(), v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for i := 0; i < len(keys) && err == nil; i++ {
			entry.Field(0).Set(keys[i])
			entry.Field(1).Set(v.MapIndex(keys[i]))
			out, err = f.appendOne(out, entry)
		}
	default:
		return f.appendOne(out, v)
	}
	return out, err
}

func (f field) appendOne(out []byte, v reflect.Value) ([]byte, error) {
	if v = reflect.Indirect(v); !v.IsValid() {
		return out, nil
	}
	if f.shape != nil {
		shaped := reflect.New(f.shape).Elem()
		if err := reshape(v, shaped); err != nil {
			return nil, err
		}
		v = shaped
	}
	switch {
	case v.Kind() == reflect.Bool:
		return protowire.AppendVarint(protowire.AppendTag(out, f.number, protowire.VarintType), protowire.EncodeBool(v.Bool())), nil
	case v.CanInt():
		return protowire.AppendVarint(protowire.AppendTag(out, f.number, protowire.VarintType), uint64(v.Int())), nil
	}
	out = protowire.AppendTag(out, f.number, protowire.BytesType)
	switch {
	case v.Kind() == reflect.String:
		return protowire.AppendString(out, v.String()), nil
	case isBytes(v.Type()):
		return protowire.AppendBytes(out, v.Bytes()), nil
	}
	inner, err := appendMessage(nil, v)
	return protowire.AppendBytes(out, inner), err
}
