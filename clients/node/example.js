// Enrols three made-up people, identifies a probe and a stranger, and clusters the gallery.
//
//   npm ci && node example.js 127.0.0.1:50051
//
// FACEBITS_TOKEN holds the token, if the server has tenants. FACEBITS_CA names the file of whoever
// signed the server's certificate.

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const address = process.argv[2] ?? "127.0.0.1:50051";
const { FACEBITS_TOKEN: token, FACEBITS_CA: ca } = process.env;

const schema = loader.loadSync("facebits/v1/gallery.proto", {
  includeDirs: [fileURLToPath(new URL("../../proto", import.meta.url))],
  longs: Number,
  enums: String,
  defaults: true,
});
const { GalleryService } = grpc.loadPackageDefinition(schema).facebits.v1;

// A token must not leave the machine in the clear, nor go to a proxy in place of loopback.
const loopback = /^(127\.0\.0\.1|localhost|\[::1\]):\d+$/.test(address);
const credentials =
  loopback && !ca
    ? grpc.credentials.createInsecure()
    : grpc.credentials.createSsl(ca ? readFileSync(ca) : null);
const server = new GalleryService(address, credentials, { "grpc.enable_http_proxy": +!loopback });
const headers = new grpc.Metadata();
if (token) headers.set("authorization", `Bearer ${token}`);

/** A method that answers with one message. */
function call(method, request) {
  return new Promise((resolve, reject) => {
    const settle = (error, answer) => (error ? reject(error) : resolve(answer));
    if (server[method].requestStream) server[method](headers, settle).end(request);
    else server[method](request, headers, settle);
  });
}

/** A method that answers with a stream. Its columns are to be joined across the messages. */
const stream = (method, request) => server[method](request, headers).toArray();

/** Rows of floats as a packed array. Typed arrays are little-endian on x86 and Arm. */
function faces(rows) {
  const data = Buffer.from(Float32Array.from(rows.flat()).buffer);
  return { embeddings: { shape: [rows.length, rows[0].length], data }, model: "sface" };
}

// In place of a face model: each person is a direction, and each photo is near it.
const noise = (seed) => Array.from({ length: 128 }, (_, i) => Math.sin(seed * 7 * (i + 1) ** 2));
const photo = (person, take) => noise(person).map((x, i) => x + 0.3 * noise(100 + take)[i]);

const gallery = { name: `example-${randomUUID()}` };
await call("CreateGallery", { gallery, requestId: randomUUID() });
try {
  const { added } = await call("AddFaces", {
    gallery,
    ids: ["ada-1", "ada-2", "grace-1", "alan-1"],
    subjects: ["Ada", "Ada", "Grace", "Alan"],
    faces: faces([photo(1, 1), photo(1, 2), photo(2, 3), photo(3, 4)]),
    commit: true,
    requestId: randomUUID(), // a retry would send the same one
  });
  console.log(`Added ${added} faces.`);

  const probes = faces([photo(2, 5), photo(4, 6)]);
  const answer = await stream("Identify", { gallery, probes });
  const subjects = answer.flatMap((part) => part.identification.subjects);
  console.log(`The probes show ${subjects.map((name) => name || "nobody").join(" and ")}.`);

  const task = { cluster: {} };
  const { jobId } = await call("StartJob", { gallery, task, requestId: randomUUID() });
  await stream("WatchJob", { jobId }); // it ends when the job does
  const result = await stream("GetJobResult", { jobId });
  console.log(`There are ${new Set(result.flatMap((part) => part.clusters.labels)).size} people.`);
} finally {
  await call("DeleteGallery", { gallery, requestId: randomUUID() });
  server.close();
}
