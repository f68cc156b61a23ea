# A gang. Its members start together, and each knows where the others are.
# Rank 0 waits for a number from each of the rest, and prints the sum.
role: demo
name: sum
kind: batch
gang: true
instances: 3
maxFailures: 2
timeLimit: 5m
resources: { cpu: 0.1, ram: 128MiB }
command: |
  exec node -e '
    const net = require("node:net");
    const { RANK, WORLD_SIZE, MASTER_ADDR, MASTER_PORT } = process.env;
    const send = () => {
      const socket = net.connect(MASTER_PORT, MASTER_ADDR, () => socket.end(RANK));
      socket.on("error", () => setTimeout(send, 100));
    };
    let [sum, heard] = [0, 1];
    const server = net.createServer((socket) => socket.on("data", (number) => {
      sum += Number(number);
      if (++heard < WORLD_SIZE) return;
      console.log(`${heard} ranks add up to ${sum}`);
      server.close();
    }));
    if (RANK === "0") server.listen(MASTER_PORT);
    else send();
  '
