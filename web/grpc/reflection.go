package grpc

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"headway/web/rpc"
)

// reflection is gRPC's service by which a client such as grpcurl learns the methods.
type reflection struct {
	files func() []*descriptorpb.FileDescriptorProto
}

func newReflection(methods []rpc.Method) *reflection {
	return &reflection{files: sync.OnceValue(func() []*descriptorpb.FileDescriptorProto { return describe(methods) })}
}

// reflectionRequest has one of its fields set.
type reflectionRequest struct {
	File         *string `json:",omitempty" pb:"3"`
	Symbol       *string `json:",omitempty" pb:"4"`
	ListServices *string `json:",omitempty" pb:"7"`
}

type reflectionReply struct {
	Request  reflectionRequest `pb:"2"`
	Files    *reflectedFiles   `json:",omitempty" pb:"4"`
	Services *serviceList      `json:",omitempty" pb:"6"`
	Error    *reflectionError  `json:",omitempty" pb:"7"`
}

type reflectedFiles struct {
	Descriptors [][]byte `pb:"1"`
}

type serviceList struct {
	Services []serviceName `pb:"1"`
}

type serviceName struct {
	Name string `pb:"1"`
}

type reflectionError struct {
	Code    int32  `pb:"1"`
	Message string `pb:"2"`
}

func (r *reflection) serve(_ context.Context, stream *connect.BidiStream[frame, frame]) error {
	c := &conn{receive: stream.Receive, send: stream.Send}
	for {
		var request reflectionRequest
		if err := c.Receive(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		reply, err := r.answer(request)
		if err == nil {
			err = c.Send(reply)
		}
		if err != nil {
			return err
		}
	}
}

func serviceOf(file *descriptorpb.FileDescriptorProto) string {
	return file.GetPackage() + "." + file.GetService()[0].GetName()
}

func (r *reflection) answer(q reflectionRequest) (reflectionReply, error) {
	reply, files := reflectionReply{Request: q}, r.files()
	if q.ListServices != nil {
		reply.Services = &serviceList{}
		for _, file := range files[1:] {
			reply.Services.Services = append(reply.Services.Services, serviceName{serviceOf(file)})
		}
		return reply, nil
	}
	at := slices.IndexFunc(files, func(file *descriptorpb.FileDescriptorProto) bool {
		holds := messagesPackage
		if len(file.GetService()) > 0 {
			holds = serviceOf(file)
		}
		return q.File != nil && *q.File == file.GetName() || q.Symbol != nil && strings.HasPrefix(*q.Symbol+".", holds+".")
	})
	if at < 0 {
		reply.Error = &reflectionError{int32(connect.CodeNotFound), "there is no such file or symbol"}
		return reply, nil
	}
	reply.Files = &reflectedFiles{}
	for _, file := range slices.Compact([]*descriptorpb.FileDescriptorProto{files[at], files[0]}) {
		data, err := proto.Marshal(file)
		if err != nil {
			return reply, err
		}
		reply.Files.Descriptors = append(reply.Files.Descriptors, data)
	}
	return reply, nil
}
