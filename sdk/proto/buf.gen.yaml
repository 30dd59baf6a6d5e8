# Run "buf generate" in this folder, with protoc-gen-go and protoc-gen-go-grpc on the PATH.
version: v2
clean: true
plugins:
  - local: protoc-gen-go
    out: ../private/wire/pluginpb
    opt: module=keelson.dev/keelson/sdk/private/wire/pluginpb
  - local: protoc-gen-go-grpc
    out: ../private/wire/pluginpb
    opt: module=keelson.dev/keelson/sdk/private/wire/pluginpb
