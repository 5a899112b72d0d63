package harness

import (
	"context"
	"errors"
	"io"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"headway/test/sandbox/scope"
)

// GRPC is a client that knows only what Headway's reflection service has told it.
type GRPC struct {
	// Methods go by names such as "project.ProjectService/Get".
	Methods map[string]protoreflect.MethodDescriptor

	conn *grpc.ClientConn
	t    scope.T
}

// GRPC connects in plaintext, unless the options say otherwise, and learns the methods as this client.
func (c *Client) GRPC(options ...grpc.DialOption) *GRPC {
	t := c.h.t
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+c.h.run.listen, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)...)
	scope.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	stream, err := reflection.NewServerReflectionClient(conn).ServerReflectionInfo(withToken(t.Context(), c.Token))
	scope.Check(t, err)
	ask := func(request *reflection.ServerReflectionRequest) *reflection.ServerReflectionResponse {
		scope.Check(t, stream.Send(request))
		reply, err := stream.Recv()
		scope.Check(t, err)
		return reply
	}
	g := &GRPC{Methods: map[string]protoreflect.MethodDescriptor{}, conn: conn, t: t}
	for _, service := range ask(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_ListServices{}}).GetListServicesResponse().GetService() {
		reply := ask(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service.GetName()}})
		g.learn(service.GetName(), reply.GetFileDescriptorResponse().GetFileDescriptorProto())
	}
	scope.Check(t, stream.CloseSend())
	return g
}

func (g *GRPC) learn(service string, encoded [][]byte) {
	set := &descriptorpb.FileDescriptorSet{}
	for _, data := range encoded {
		file := &descriptorpb.FileDescriptorProto{}
		scope.Check(g.t, proto.Unmarshal(data, file))
		set.File = append(set.File, file)
	}
	files, err := protodesc.NewFiles(set)
	scope.Check(g.t, err)
	found, err := files.FindDescriptorByName(protoreflect.FullName(service))
	scope.Check(g.t, err)
	described, _ := found.(protoreflect.ServiceDescriptor)
	for i := range described.Methods().Len() {
		method := described.Methods().Get(i)
		g.Methods[service+"/"+string(method.Name())] = method
	}
}

func withToken(ctx context.Context, token string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "token", token)
}

// Open sends the requests, which are JSON, and returns the means to read each reply as JSON with no spaces between its tokens.
func (g *GRPC) Open(ctx context.Context, token, name string, requests ...string) (next func() (string, error)) {
	g.t.Helper()
	method, known := g.Methods[name]
	if !known {
		g.t.Fatalf("there is no method %s", name)
	}
	stream, err := g.conn.NewStream(withToken(ctx, token), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+name)
	scope.Check(g.t, err)
	for _, request := range requests {
		message := dynamicpb.NewMessage(method.Input())
		if err := protojson.Unmarshal([]byte(request), message); err != nil {
			g.t.Fatalf("the request to %s: %v", name, err)
		}
		if err := stream.SendMsg(message); !errors.Is(err, io.EOF) { // The reply says why it has ended.
			scope.Check(g.t, err)
		}
	}
	scope.Check(g.t, stream.CloseSend())
	return func() (string, error) {
		reply := dynamicpb.NewMessage(method.Output())
		if err := stream.RecvMsg(reply); err != nil {
			return "", err
		}
		text, err := protojson.Marshal(reply)
		// protojson puts in spaces at random, so that nobody compares its output.
		return strings.ReplaceAll(string(text), `, "`, `,"`), err
	}
}

// Call returns the first reply.
func (g *GRPC) Call(token, name string, requests ...string) (string, error) {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), httpClient.Timeout)
	defer cancel()
	return g.Open(ctx, token, name, requests...)()
}
